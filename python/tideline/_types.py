"""Element types, options, and the names of types in signatures."""

from types import EllipsisType
from typing import Any, Final, Protocol, SupportsIndex

import numpy as np

half: Final = np.dtype(np.float16)
"""The element type that a kernel sees as `half`."""

bfloat16: Final = np.dtype([("bfloat16", np.uint16)])
"""The upper half of a `float32`, which NumPy lacks. A kernel sees it as `ushort`."""

exclusive: Final = True
"""For `Runtime.wrap(array, exclusive)`."""

uninitialized: Final = True
"""For `Runtime.buffer(shape, dtype, uninitialized)`."""

type AxisIndex = SupportsIndex | slice | EllipsisType | None
type Index = AxisIndex | tuple[AxisIndex, ...]


class SupportsDLPack(Protocol):
    """An array of any library that has the DLPack protocol."""

    def __dlpack__(self, *, stream: Any = None) -> Any:
        """Returns a capsule that describes the array's memory."""

    def __dlpack_device__(self) -> tuple[Any, int]:
        """Returns the type and the ordinal of the device that has that memory."""
