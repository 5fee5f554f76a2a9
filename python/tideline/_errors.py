"""The package's exceptions."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tideline._core import ErrorCode


class Error(RuntimeError):
    """Every error of Tideline's. If a task raised an exception, that is the `__cause__`."""

    __module__ = "tideline"

    def __init__(self, message: str, code: ErrorCode) -> None:
        """Makes an error of the kind `code`."""
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type[Error], tuple[str, ErrorCode]]:
        """Lets the error pass between processes."""
        return type(self), (str(self), self.code)


class IndexingError(Error, IndexError):
    """An index that selects no view. As an `IndexError`, it ends a loop over a buffer."""


class ExportError(Error, BufferError):
    """A refusal of `__dlpack__`, for which the protocol asks for a `BufferError`."""
