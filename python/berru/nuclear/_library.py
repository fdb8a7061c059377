"""What a covariance file holds, whatever its format, and how several files combine."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._errors import InputError
from ._groups import same_groups
from ._reactions import Reaction, label

# Row ZA, row MT, column ZA, column MT.
BlockKey = tuple[int, int, int, int]

# Blocks are dense: at this size each takes 32 MB.
MAX_GROUPS = 2000

# Binary libraries hold single precision, so their text twins agree with them only this far.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class CovarianceLibrary:
    """Relative covariances of nuclear data in G groups.

    Attributes:
        edges: (G + 1,) group boundaries in eV, ascending.
        blocks: for each (row ZA, row MT, column ZA, column MT) in the file, a (G, G) matrix in
            ascending energy. The mirror of a block is implied.
        source: the file, for messages.
    """

    edges: NDArray[np.float64] = field(repr=False)
    blocks: dict[BlockKey, NDArray[np.float64]] = field(repr=False)
    source: str = "a library"

    def between(self, row: Reaction, column: Reaction) -> NDArray[np.float64] | None:
        """The covariance of two reactions, whichever way round it is stored."""
        if (block := self.blocks.get((*row, *column))) is not None:
            return block
        mirror = self.blocks.get((*column, *row))
        return None if mirror is None else mirror.T

    def covers(self, reaction: Reaction) -> bool:
        """Whether the reaction has a variance in any group."""
        block = self.between(reaction, reaction)
        return block is not None and bool(block.diagonal().any())


def block_label(key: BlockKey) -> str:
    row, column = key[:2], key[2:]
    return label(row) if row == column else f"{label(row)} with {label(column)}"


def merge(libraries: Sequence[CovarianceLibrary]) -> CovarianceLibrary:
    """One library with every block once. A block given twice must be the same both times."""
    if not libraries:
        raise InputError("covariances is empty; at least one library is needed.")
    first = libraries[0]
    merged = CovarianceLibrary(first.edges, {})
    sources: dict[frozenset[Reaction], str] = {}
    for library in libraries:
        if not same_groups(library.edges, first.edges):
            raise InputError(
                f"{library.source} ({len(library.edges) - 1} groups) and {first.source} "
                f"({len(first.edges) - 1} groups) have different group boundaries."
            )
        for key, block in library.blocks.items():
            pair = frozenset((key[:2], key[2:]))
            earlier = merged.between(key[:2], key[2:])
            if earlier is None:
                merged.blocks[key] = block
                sources[pair] = library.source
            elif not same_block(block, earlier):
                raise InputError(
                    f"{sources[pair]} and {library.source} conflict: they give different "
                    f"covariances for {block_label(key)}. Use one of them."
                )
    return merged


def same_block(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    return np.allclose(one, other, rtol=_ROUNDING, atol=float(np.finfo(np.float32).tiny))
