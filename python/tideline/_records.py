"""Plain data: options, statistics and descriptions. Sizes are in bytes, and times in seconds."""

from typing import NamedTuple

from tideline._core import DeviceContext, ReplayMethod, Trace


class SimOptions(NamedTuple):
    """How `sim` devices behave. They run on the CPU, with queues and memory as a GPU has."""

    max_delay: float = 0.0
    """Each launch, copy and fill first sleeps for a random time up to this."""
    seed: int = 0
    peer_access: bool = True
    """If false, data goes from one device to another through the host."""
    check: bool = False
    """Fails a task that does not keep to the accesses that it declared."""


class ReplayOptions(NamedTuple):
    """How a GPU runs its part of a plan."""

    method: ReplayMethod = ReplayMethod.kAutomatic
    wait_limit: float = 60.0
    """How long a task inside a resident kernel may wait for others."""


class MemoryUsage(NamedTuple):
    """The use of one kind of memory."""

    live: int
    cached: int
    """Taken from the driver, and not live."""
    peak: int
    """The most that was ever taken from the driver at once."""
    peak_live: int
    largest_free_block: int


class MemoryStatistics(NamedTuple):
    """What a device's allocator holds, and what it has done."""

    device: MemoryUsage
    host: MemoryUsage
    shared: MemoryUsage
    allocations: int
    frees: int
    driver_calls: int
    driver_time: float


class DeviceStatistics(NamedTuple):
    """Counts since a device was opened."""

    memory: MemoryStatistics
    transfers: int
    """Copies that the scheduler made with this device's queues."""
    transfer_bytes: int
    evictions: int
    launches: int
    events: int
    waits: int
    """Waits of its queues for another queue's event."""


class DeviceProperties(NamedTuple):
    """What a device is, and its limits."""

    name: str
    vendor: str
    type: str
    driver_version: str
    global_memory: int
    local_memory: int
    max_allocation: int
    max_group_size: int
    max_group_extent: tuple[int, int, int]
    max_groups: tuple[int, int, int]
    compute_units: int
    sub_group_sizes: tuple[int, ...]
    fp16: bool
    fp64: bool
    atomics64: bool
    integrated: bool
    problem: str
    """Why the driver could not describe the device; empty if it could."""


class DeviceInfo(NamedTuple):
    """A device that a back end has found."""

    name: str
    properties: DeviceProperties


class BackendInfo(NamedTuple):
    """What one back end found on this machine."""

    backend: str
    devices: list[DeviceInfo]
    problem: str
    """Why the back end has no device; empty if it has some."""


class TaskTime(NamedTuple):
    """How long a task took, and where."""

    time: float
    device: DeviceContext


class RoundCount(NamedTuple):
    """How a repetition has ended."""

    count: int  # type: ignore[assignment]  # It hides `tuple.count`, to keep the name of C++.
    """The rounds that ran."""
    converged: bool
    """Whether the last of them left the flag set."""


class Piece(NamedTuple):
    """Tasks of a plan that are submitted to one device together."""

    device: DeviceContext
    tasks: tuple[int, ...]
    waits: tuple[int, ...]
    """Indices of earlier pieces."""
    incoming_bytes: int
    method: str
    """How it runs, as in "a CUDA Graph"."""
    leader: int
    """The first of the pieces that are submitted as one with it."""


class PlannedTask(NamedTuple):
    """A task of a plan."""

    name: str
    file: str
    line: int
    piece: int
    lane: int
    waits: tuple[int, ...]
    """Indices of earlier tasks whose pieces have the same leader."""
    reason: str
    """Why it is on its device."""


class PlanLayout(NamedTuple):
    """Where each task of a plan runs, and what it waits for."""

    pieces: list[Piece]
    tasks: list[PlannedTask]
    makespan: float
    """The predicted duration of a run."""


class Track(NamedTuple):
    """A queue or a thread in a trace."""

    process: str
    device: str
    name: str


class Span(NamedTuple):
    """A task, a transfer or a fill in a trace. Its times are those of `time.monotonic`."""

    name: str
    location: str
    """As in "main.py:12"."""
    track: int
    kind: Trace.Kind
    has_failed: bool
    bytes: int
    ready: float
    start: float
    end: float
    tasks: int
    """How many tasks it ran: all of them for a GPU's piece of a plan."""
    reason: str
    """Why an eager task went to its device, if it had several to choose from."""
    group: int | None
    """An index into `Trace.groups`."""
    contents: list[tuple[str, int]]
    """For a GPU's piece of a plan: its tasks' names, and how many have each."""
    buffer: str
    """For a transfer or a fill: the name from `Buffer.named`."""
    source: str
    destination: str


class Group(NamedTuple):
    """Spans that have one handle: a run of a plan, or else the chunks of a split launch."""

    is_run: bool
    name: str
    location: str
