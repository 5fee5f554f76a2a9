"""Awaiting tasks and time points. No thread waits: the event loop watches a file descriptor."""

import asyncio
import itertools

from tideline._core import Future, Task, TimePoint, _Wakeups


class _Watcher:
    """The time points that one event loop awaits. It lives while there are any."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._wakeups = _Wakeups()
        self._tokens = itertools.count()
        self._futures: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self._wakeups.fileno(), self._wake)

    async def wait(self, point: TimePoint) -> None:
        token = next(self._tokens)
        future = self._futures[token] = self._loop.create_future()
        try:
            self._wakeups.watch(point, token)
            await future
        finally:
            del self._futures[token]
            if not self._futures:
                del _watchers[self._loop]
                self._loop.remove_reader(self._wakeups.fileno())

    def _wake(self) -> None:
        for token in self._wakeups.take():
            future = self._futures.get(token)
            if future is not None and not future.done():
                future.set_result(None)


_watchers: dict[asyncio.AbstractEventLoop, _Watcher] = {}


async def reach(point: TimePoint) -> None:
    """Returns once `point` is reached, and raises if its timeline fails."""
    loop = asyncio.get_running_loop()
    if loop not in _watchers:
        _watchers[loop] = _Watcher(loop)
    await _watchers[loop].wait(point)
    point.signal.wait(point.value)


async def finish(task: Task) -> object:
    """Ends as `task` does. The result is a future's value, and otherwise None."""
    if not task.done():
        await reach(task._end())
    task.wait()
    return task.get() if isinstance(task, Future) else None
