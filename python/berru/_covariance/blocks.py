"""Covariances made of independent blocks. A diagonal one has n blocks, and a dense one has one."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Floats, Indices, as_slice, empty, is_everything, ranges, starts_of, zeros
from .._dense import product
from .base import Covariance
from .layout import Layout


class Blocks(Covariance):
    """Each block with its root, which fills the first `ranks[b]` columns of a square.

    Within a block, the rows `pivots[:rank]` of the root are lower triangular.
    """

    def __init__(
        self, layout: Layout, matrices: Floats, roots: Floats, ranks: Indices, pivots: Indices
    ) -> None:
        self.layout, self.matrices = layout, matrices
        self.roots, self.ranks, self.pivots = roots, ranks, pivots
        self.size, self.width = layout.size, int(ranks.sum())
        self.core_layout = (layout.members, layout.starts, ranks)

    @classmethod
    def from_deviations(cls, std: Floats) -> "Blocks":
        variance = std * std
        layout, ones, pivots = _diagonal_layout(len(std))
        return cls(layout, variance, std, ones if variance.all() else (variance > 0) * ones, pivots)

    @classmethod
    def joined(cls, parts: Sequence["Blocks"]) -> "Blocks":
        firsts = starts_of(np.array([part.size for part in parts]))
        members = np.concatenate(
            [p.layout.members + i for p, i in zip(parts, firsts, strict=False)]
        )
        return cls(
            Layout(members, starts_of(np.concatenate([part.layout.sizes for part in parts]))),
            np.concatenate([part.matrices for part in parts]),
            np.concatenate([part.roots for part in parts]),
            np.concatenate([part.ranks for part in parts]),
            np.concatenate([part.pivots for part in parts]),
        )

    @cached_property
    def diagonal(self) -> Floats:
        if self.layout.count == 1:
            return self.matrices[:: self.size + 1]
        if self.is_diagonal:
            return self.matrices
        return self.matrices[self.layout.row_offset_of + self.layout.place_of]

    def times_root(self, rows: Floats, out: Floats | None = None) -> Floats:
        if out is None:  # In the layout of `rows`, which saves a transposition.
            by_columns = rows.strides[0] < rows.strides[1]
            out = empty(self.width, len(rows)).T if by_columns else empty(len(rows), self.width)
        _core.times_root(self.core_layout, self.roots, rows, out)
        return out

    def root_times(self, latent: Floats) -> Floats:
        out = empty(len(latent), self.size)
        _core.root_times(self.core_layout, self.roots, latent, out)
        return out

    def root_times_squared(self, latent: Floats) -> Floats:
        out = np.empty(self.size)
        _core.root_times_squared(self.core_layout, self.roots, latent, out)
        return out

    def root_rows(self, indices: Indices) -> Floats:
        if self.layout.count == 1:
            return self.layout.square(self.roots, 0)[as_slice(indices), : self.width]
        blocks = self.layout.block_of[indices]
        ranks = self.ranks[blocks]
        out = zeros(len(indices), self.width)
        targets = np.arange(len(indices)) * self.width + starts_of(self.ranks)[blocks]
        sources = ranges(self.layout.row_offset_of[indices], ranks)
        out.ravel()[ranges(targets, ranks)] = self.roots[sources]
        return out

    def rows(self, indices: Indices) -> Floats:
        layout, out = self.layout, empty(len(indices), self.size)
        out.fill(0)  # Lazily zeroed pages would fault twice in the update that follows.
        blocks = layout.block_of[indices]
        sizes = layout.sizes[blocks]
        columns = layout.members[ranges(layout.starts[blocks], sizes)]
        values = self.matrices[ranges(layout.row_offset_of[indices], sizes)]
        out[np.repeat(np.arange(len(indices)), sizes), columns] = values
        return out

    def submatrix(self, indices: Indices) -> Covariance:
        return self if is_everything(indices, self.size) else _BlockRows(self, indices)

    def dense(self) -> Floats:
        out = zeros(self.size, self.size, what="A covariance matrix")
        if self.layout.count == 1:
            out.ravel()[:] = self.matrices
        elif self.is_diagonal:
            out.ravel()[:: self.size + 1] = self.matrices
        else:
            out[self.layout.coordinates()] = self.matrices
        return out

    def sparse(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.matrices, self.layout.coordinates()), shape=(self.size, self.size))

    def entries(self, rows: Indices, columns: Indices) -> Floats:
        """`C[rows, columns]`, with broadcasting."""
        layout = self.layout
        stored = self.matrices.take(
            layout.row_offset_of[rows] + layout.place_of[columns], mode="clip"
        )
        return np.where(layout.block_of[rows] == layout.block_of[columns], stored, 0.0)

    @cached_property
    def inverse(self) -> "Blocks":
        """A generalised inverse, whose root G has G' F = I. It ignores the dependent variables."""
        roots, matrices = empty(len(self.roots)), empty(len(self.roots))
        _core.invert_blocks(self.core_layout, self.roots, self.pivots, roots, matrices)
        return Blocks(self.layout, matrices, roots, self.ranks, self.pivots)

    @property
    def dependent(self) -> Indices:
        """The variables that the others determine exactly."""
        return np.flatnonzero(self.inverse.diagonal == 0)

    @property
    def log_determinant(self) -> float:
        """That of the covariance of the variables that are not dependent."""
        layout = self.layout
        blocks = np.repeat(np.arange(layout.count), self.ranks)
        columns = ranges(np.zeros_like(self.ranks), self.ranks)
        rows = self.pivots[layout.starts[blocks] + columns]
        pivots = self.roots[layout.offsets[blocks] + rows * layout.sizes[blocks] + columns]
        return 2 * float(np.log(pivots).sum())

    @cached_property
    def is_diagonal(self) -> bool:
        return self.layout.count == self.size and is_everything(self.layout.members, self.size)


@lru_cache(maxsize=2)
def _diagonal_layout(size: int) -> tuple[Layout, Indices, Indices]:
    """Shared, since many observations of one size would each hold more indices than values."""
    starts = np.arange(size + 1)
    return Layout(starts[:-1], starts), np.ones(size, np.int64), np.zeros(size, np.int64)


class _BlockRows(Covariance):
    """Some of the variables of a `Blocks`, on its latent variables."""

    def __init__(self, whole: Blocks, indices: Indices) -> None:
        self.whole, self.indices = whole, indices
        self.size, self.width = len(indices), whole.width
        self._few = self.size * self.width <= len(whole.roots)

    @cached_property
    def diagonal(self) -> Floats:
        return self.whole.diagonal[self.indices]

    def times_root(self, rows: Floats, out: Floats | None = None) -> Floats:
        if self._few:
            return product(rows, self.whole.root_rows(self.indices), out)
        spread = zeros(self.whole.size, len(rows))
        if np.bincount(self.indices).max() == 1:
            spread[self.indices] = rows.T
        else:
            np.add.at(spread, self.indices, rows.T)
        return self.whole.times_root(spread.T, out)

    def root_times(self, latent: Floats) -> Floats:
        if self._few:
            return product(latent, self.whole.root_rows(self.indices).T)
        return self.whole.root_times(latent)[:, as_slice(self.indices)]

    def root_rows(self, indices: Indices) -> Floats:
        return self.whole.root_rows(self.indices[indices])

    def submatrix(self, indices: Indices) -> Covariance:
        return self.whole.submatrix(self.indices[indices])

    def dense(self) -> Floats:
        out = empty(self.size, self.size, what="A covariance matrix")
        for first in range(0, self.size, 256):
            rows = slice(first, first + 256)
            out[rows] = self.whole.entries(self.indices[rows, None], self.indices)
        return out
