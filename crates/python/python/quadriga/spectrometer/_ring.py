"""psrdada's ring buffers in shared memory, on Linux."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Space
from ._config import Header, header_text
from ._samples import as_array, lend_bytes


class ReaderStatus(NamedTuple):
    """One reader's place at a ring."""

    is_connected: bool
    blocks_waiting: int
    headers_waiting: int
    block: int
    """The block that it is at, counted from the ring's creation."""


class RingStatus(NamedTuple):
    """A ring at one moment."""

    blocks: int
    block_bytes: int
    header_bytes: int
    has_writer: bool
    is_observing: bool
    blocks_written: int
    readers: list[ReaderStatus]


@dataclass(frozen=True)
class Ring:
    """Names a ring by its hexadecimal key. ``run`` takes one as its source or its output."""

    key: str = "dada"

    @classmethod
    def create(
        cls,
        key: str = "dada",
        *,
        blocks: int = 4,
        block_bytes: int = 524_288,
        header_bytes: int = 4096,
        readers: int = 1,
    ) -> "Ring":
        """Creates a ring, as ``dada_db`` does. It lasts until it is destroyed or the machine restarts."""
        _native.ring_create(key, (blocks, block_bytes, header_bytes, readers))
        return cls(key)

    def destroy(self) -> None:
        """Destroys the ring."""
        _native.ring_destroy(self.key)

    def status(self) -> RingStatus:
        """Looks at the ring without changing it."""
        sizes, has_writer, is_observing, written, readers = _native.ring_status(self.key)
        return RingStatus(*sizes[:3], has_writer, is_observing, written, [ReaderStatus(*one) for one in readers])

    def write(self, header: Header, data: Array | Iterator[Array]) -> None:
        """Writes one observation, from an array or an iterator of them. A full ring makes it wait."""
        pieces = data if isinstance(data, Iterator) else [data]
        lent = (lend_bytes(Space("cpu"), as_array(piece)) for piece in pieces)
        _native.ring_write(self.key, header_text(header), lent)

    def read(self) -> tuple[bytes, NDArray[np.uint8], bool]:
        """Waits for one observation, and returns its header, its data and whether its writer died."""
        return _native.ring_read(self.key)
