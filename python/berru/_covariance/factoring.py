"""From a matrix to its independent blocks and their roots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Floats, Indices, Mask, empty, is_everything, require_memory, zeros
from .._dense import lower_root
from .._inputs import is_sparse
from .._names import Axis
from .base import Covariance
from .blocks import Blocks
from .layout import Layout
from .validity import ASYMMETRY, Spectrum, require_valid_to_rounding

# A block whose root reproduces its correlations this well is positive semidefinite.
_FACTORED = 1e-11


def from_given(matrix: Any, argument: str, axis: Axis, scale: Floats | None = None) -> Blocks:
    """A user's finite matrix, dense or CSR, times `scale` on both sides. It must be valid."""
    layout, matrices = split(matrix)
    if scale is not None and layout.count == 1:
        square = layout.square(matrices, 0)
        square *= scale
        square *= scale[:, None]
    elif scale is not None:
        rows, columns = layout.coordinates()
        matrices *= scale[rows]
        matrices *= scale[columns]

    def check(members: Indices, spectrum: Spectrum) -> None:
        given = matrix[np.ix_(members, members)]
        given = given.toarray() if is_sparse(given) else given
        require_valid_to_rounding(given, spectrum, argument, axis.labels(members))

    return _factored(layout, matrices, check)


def from_computed(matrix: Any) -> Blocks:
    """A matrix that is positive semidefinite but for rounding."""
    return _factored(*split(matrix))


def from_difference(matrix: Floats, variances: Floats) -> Blocks | None:
    """What is left after subtracting from a covariance with these variances, if it is one too."""
    rounding = 1e-11 * np.abs(variances)
    if failed_blocks(*split(matrix + np.diag(rounding))):
        return None
    kept = np.diagonal(matrix) > 1e-3 * rounding
    return from_computed(matrix * kept * kept[:, None])


def as_blocks(covariance: Covariance, indices: Indices | None = None) -> Blocks:
    """The covariance of some or all of the variables, on latent variables of its own."""
    if indices is not None and is_everything(indices, covariance.size):
        indices = None
    if not isinstance(covariance, Blocks):
        return from_computed(
            (covariance if indices is None else covariance.submatrix(indices)).dense()
        )
    if indices is None:
        return covariance
    layout = Layout.from_labels(covariance.layout.block_of[indices])
    if layout.count == 1:
        return _factored(layout, covariance.submatrix(indices).dense().ravel())
    rows, columns = layout.coordinates()
    return _factored(layout, covariance.entries(indices[rows], indices[columns]))


def select(covariance: Covariance, indices: Indices) -> Covariance:
    """Some of the variables, where nothing else needs their latents. Blocks stay blocks."""
    if isinstance(covariance, Blocks):
        return as_blocks(covariance, indices)
    return covariance.submatrix(indices)


def upper_roots(blocks: Blocks) -> tuple[tuple[Indices, Indices, Indices], Floats]:
    """A layout and roots for the core in which each block's root is upper trapezoidal."""
    layout = blocks.layout
    if layout.count == layout.size:
        return blocks.core_layout, blocks.roots
    # Reversing the flat array reverses each block along both axes, which swaps lower and upper.
    backwards = Layout(layout.members, layout.size - layout.starts[::-1])
    flipped, failed = _factor(backwards, blocks.matrices[::-1].copy())
    roots = flipped.roots[::-1].copy()
    in_turn = flipped.pivots == np.arange(layout.size) - np.repeat(
        backwards.starts[:-1], backwards.sizes
    )
    triangular = ~failed & (flipped.ranks == backwards.sizes)
    triangular &= np.logical_and.reduceat(in_turn, backwards.starts[:-1])
    for block in np.flatnonzero(~triangular[::-1] | (blocks.ranks < layout.sizes)).tolist():
        # Pivoting has destroyed the shape, and a rotation restores it.
        if rank := blocks.ranks[block]:
            pivoted = layout.square(blocks.roots, block)[::-1, :rank]
            layout.square(roots, block)[:, :rank] = lower_root(pivoted)[::-1, ::-1]
    return blocks.core_layout, roots


def split(matrix: Any) -> tuple[Layout, Floats]:
    """The independent blocks of a dense or sparse matrix, and a flat copy of their values."""
    if is_sparse(matrix):
        from scipy.sparse.csgraph import connected_components

        entries = matrix.tocsr().tocoo()
        entries.eliminate_zeros()
        labels = connected_components(entries, directed=False)[1]
    else:
        labels = np.empty(len(matrix), np.int64)
        _core.label_blocks(matrix, labels)
    layout = Layout.from_labels(labels)
    require_memory(
        2 * int(layout.offsets[-1]),
        f"A covariance with an independent block of {layout.sizes.max(initial=0):,} variables",
    )
    if not is_sparse(matrix):
        return layout, matrix.flatten() if layout.count == 1 else matrix[layout.coordinates()]
    matrices = zeros(layout.offsets[-1])
    matrices[layout.row_offset_of[entries.row] + layout.place_of[entries.col]] = entries.data
    return layout, matrices


def failed_blocks(layout: Layout, matrices: Floats) -> list[int]:
    """The blocks that are not symmetric and positive semidefinite."""
    return list(np.flatnonzero(_factor(layout, matrices)[1]).tolist())


def _factor(layout: Layout, matrices: Floats) -> tuple[Blocks, Mask]:
    """The blocks with their roots, and which of them have none."""
    roots, defects = empty(len(matrices)), np.empty(layout.count)
    ranks, pivots = np.zeros(layout.count, np.int64), np.zeros(layout.size, np.int64)
    _core.factor_blocks(
        (layout.members, layout.starts, ranks), ASYMMETRY, matrices, roots, ranks, pivots, defects
    )
    return Blocks(layout, matrices, roots, ranks, pivots), ~(defects <= _FACTORED)


def _factored(
    layout: Layout, matrices: Floats, check: Callable[[Indices, Spectrum], None] | None = None
) -> Blocks:
    """Removes the negative eigenvalues of rounding, from blocks whose members pass the check."""
    blocks, failed = _factor(layout, matrices)
    if not failed.any():
        return blocks
    for block in np.flatnonzero(failed).tolist():
        square = layout.square(matrices, block)
        spectrum = Spectrum.of(square)
        if check is not None:
            check(layout.members_of(block), spectrum)
        square[:] = spectrum.clipped()
    return _factor(layout, matrices)[0]
