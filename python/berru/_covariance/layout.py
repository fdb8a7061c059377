"""Which variables belong to which independent block, and where each block's values are stored."""

from functools import cached_property

import numpy as np

from .._arrays import Floats, Indices, ranges, starts_of


class Layout:
    """Block b holds `members[starts[b]:starts[b + 1]]`, in ascending order.

    The blocks' values share one flat array, in which each block is a square in C order.
    """

    def __init__(self, members: Indices, starts: Indices) -> None:
        self.members, self.starts = members, starts
        self.size, self.count = len(members), len(starts) - 1

    @classmethod
    def from_labels(cls, labels: Indices) -> "Layout":
        """Variables with equal labels share a block."""
        members = np.argsort(labels, kind="stable")
        ordered = labels[members]
        boundary = np.ones(len(labels) + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=boundary[1:-1])
        return cls(members, np.flatnonzero(boundary))

    @cached_property
    def sizes(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def offsets(self) -> Indices:
        return starts_of(self.sizes**2)

    @cached_property
    def block_of(self) -> Indices:
        labels = np.empty(self.size, np.int64)
        labels[self.members] = np.repeat(np.arange(self.count), self.sizes)
        return labels

    @cached_property
    def place_of(self) -> Indices:
        """Each variable's position within its block."""
        places = np.empty(self.size, np.int64)
        places[self.members] = np.arange(self.size)
        return places - self.starts[self.block_of]

    @cached_property
    def row_offset_of(self) -> Indices:
        """Where each variable's row of its block is stored."""
        return self.offsets[self.block_of] + self.place_of * self.sizes[self.block_of]

    def members_of(self, block: int) -> Indices:
        return self.members[self.starts[block] : self.starts[block + 1]]

    def square(self, values: Floats, block: int) -> Floats:
        size = self.sizes[block]
        return values[self.offsets[block] : self.offsets[block + 1]].reshape(size, size)

    def coordinates(self) -> tuple[Indices, Indices]:
        """The row and the column of every stored value."""
        lengths = np.repeat(self.sizes, self.sizes)
        columns = self.members[ranges(np.repeat(self.starts[:-1], self.sizes), lengths)]
        return np.repeat(self.members, lengths), columns
