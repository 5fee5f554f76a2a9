"""The report of a trace."""

import html


class Report(str):
    """A web page that needs nothing else. Write it to a file, or let a notebook show it."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self)}" sandbox="allow-scripts" '
            'style="width: 100%; height: 720px; border: none"></iframe>'
        )
