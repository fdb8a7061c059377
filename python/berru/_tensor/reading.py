"""Users' dense, packed and sparse tensors, checked and converted."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._arrays import Floats, Indices, empty, require_memory
from .._errors import InputError
from .._inputs import as_floats, entry, finite_floats, require_finite, require_shape, square_matrix
from .._names import Axis
from .base import packed_size
from .packed import Packed
from .sparse import Sparse

# Entries that should be equal may differ by this much of their size, as after float32 arithmetic.
_ASYMMETRY = 1e-6
_ADVICE = "Pass symmetrize=True to use the mean over the permutations."


class Entries(NamedTuple):
    """The derivatives of one order that are not zero.

    Row e of `indices` (count, order) lists parameters, by name or index, in any order. Column e of
    `values` (m, count) is that derivative of each response, and of all its permutations.
    """

    indices: ArrayLike
    values: ArrayLike


def read_packed(given: Any, argument: str, m: int, order: int, support: Indices) -> Packed:
    n = len(support)
    values = _with_response_axis(given, argument, m, (packed_size(n, order),), n)
    if values.strides[1] != values.itemsize:
        require_memory(values.size, f"{argument} with contiguous rows")
        values = np.ascontiguousarray(values)
    return Packed(require_finite(values, argument), order, support)


def read_dense(
    given: Any, argument: str, m: int, order: int, support: Indices, symmetrize: bool
) -> Packed:
    n = len(support)
    dense = _with_response_axis(given, argument, m, (n,) * order, n)
    values = empty(m, packed_size(n, order), what=f"{argument}, packed into an array")
    excess, response, index = _core.pack_tensors(dense, 0.0, values)
    if not _core.all_finite(values):
        require_finite(dense, argument)
        raise InputError(f"{argument} is too large to add up in float64; change its units.")
    if excess > _ASYMMETRY and not symmetrize:
        # Where the diagonal is zero, only the largest entry can say what is rounding noise.
        noise = 1e-14 * max(values.max(), -values.min())
        excess, response, index = _core.pack_tensors(dense, noise, values)
    if excess > _ASYMMETRY and not symmetrize:
        places = sorted(((response, *p) for p in permutations(index[:order])), key=dense.item)
        low, high = places[0], places[-1]
        raise InputError(
            f"{argument} is not symmetric: {entry(argument, high)} is {dense[high]:.9g} but "
            f"{entry(argument, low)} is {dense[low]:.9g}, a discrepancy of "
            f"{dense[high] - dense[low]:.3g}. {_ADVICE}"
        )
    return Packed(values, order, support)


def hessian_entries(given: Any, m: int, n: int) -> Entries:
    """One response's sparse Hessian. An entry without its mirror image contradicts a zero."""
    matrix = square_matrix(given, "second")
    require_shape(
        matrix, (n, n) if m == 1 else (m, n, n), "second", f"{m} responses and {n} parameters"
    )
    rows, columns = (abs(matrix) + abs(matrix.T)).nonzero()
    values = np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.empty(0)
    return Entries(np.column_stack([rows, columns]), values)


def read_entries(given: Entries, argument: str, m: int, order: int, parameters: Axis) -> Sparse:
    try:
        keys = np.asarray(given.indices)
    except ValueError:
        raise InputError(f"Each row of {argument}.indices must list {order} parameters.") from None
    if keys.size == 0:
        keys = keys.reshape(0, order)
    require_shape(
        keys, (*keys.shape[:1], order), f"{argument}.indices", f"entries of order {order}"
    )
    indices = parameters.positions(keys.ravel(), f"{argument}.indices").reshape(-1, order)
    values = finite_floats(given.values, f"{argument}.values")
    if m == 1 and values.ndim == 1:
        values = values[None]
    require_shape(values, (m, len(keys)), f"{argument}.values", f"{m} responses and these indices")

    every = Sparse(values, np.sort(indices, axis=1))
    ordered, starts = every.grouped()
    firsts = ordered[starts]
    twins = np.repeat(firsts, np.diff(starts, append=len(ordered)))
    a, b = values[:, twins], values[:, ordered]
    if (differ := np.abs(a - b) > _ASYMMETRY * np.abs(a)).any():
        response, e = np.argwhere(differ)[0]
        raise InputError(
            f"{argument} gives one derivative twice: {keys[twins[e]].tolist()} is "
            f"{a[response, e]:.9g} but {keys[ordered[e]].tolist()} is {b[response, e]:.9g}."
        )
    return Sparse(values[:, firsts], every.indices()[firsts])


def _with_response_axis(
    given: Any, argument: str, m: int, shape: tuple[int, ...], n: int
) -> Floats:
    array = as_floats(given, argument)
    if m == 1 and array.shape == shape:
        return array[None]
    require_shape(array, (m, *shape), argument, f"{m} responses and {n} parameters")
    return array
