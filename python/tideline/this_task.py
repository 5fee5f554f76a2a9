"""Functions for use inside the function of a `call`."""

from tideline import _core


def cancel_requested() -> bool:
    """Whether the task was cancelled since it started, or the interpreter is exiting.

    Once a cancellation has made this true, the task ends as cancelled, unless it raises.
    """
    return _core._cancel_requested()


def defer(what: str = "its completion") -> _core.Completion:
    """Keeps the task from ending until the result is finished. Its arrays stay valid so long.

    Meanwhile the task holds no thread, and `Runtime.explain` says that it waits for `what`.
    """
    return _core._defer(what)
