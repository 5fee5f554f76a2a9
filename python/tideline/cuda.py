"""Orders tasks with a program's own CUDA streams. The GPU does the waiting.

Streams and events are the driver's handles: `cuda_stream` and `cuda_event` in PyTorch, and `ptr`
in CuPy.
"""

from tideline import _core


def time_point(runtime: _core.Runtime, gpu: _core.DeviceContext, event: int) -> _core.TimePoint:
    """Returns a time point that is reached when the work now captured in `event` is done."""
    return _core._time_point(runtime, gpu, event)


def stream_wait(
    runtime: _core.Runtime, gpu: _core.DeviceContext, stream: int, task: _core.Task
) -> None:
    """Makes the later work of `stream` wait for `task`. Returns once the task is enqueued."""
    _core._stream_wait(runtime, gpu, stream, task)
