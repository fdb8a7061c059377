"""Sums, extremes, running totals and differences along an axis."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._graph.node import matvec, total
from .array import FUNCTIONS, UFUNCS, TracedArray, from_node, implements, lifted, operand
from .tape import Tape

# Longer rows than this are summed by a sparse product.
_MOST_ADDED = 8


def reduced(ufunc: Any, tape: Tape, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = lifted(tape, a).astype(bool if ufunc in (np.logical_and, np.logical_or) else float)
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [k for k in range(a.ndim) if k not in axes]
    shape = tuple(1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k in kept)
    if a.size == 0:
        return lifted(tape, ufunc.reduce(np.zeros(a.shape), axes, keepdims=keepdims))
    rows = a.transpose(*kept, *axes).reshape(math.prod(shape), -1)
    result = _row_sums(rows) if ufunc is np.add else _folded(ufunc, rows)
    return result.reshape(shape)[()]


def _folded(ufunc: Any, rows: Any) -> Any:
    """Halves are combined until one column is left, so the graph grows with log(length)."""
    while (length := rows.shape[1]) > 1:
        half = length // 2
        rows = np.hstack([ufunc(rows[:, :half], rows[:, half : 2 * half]), rows[:, 2 * half :]])
    return rows


def _row_sums(rows: TracedArray) -> Any:
    count, length = rows.shape
    if count == 1:
        return from_node(rows.tape, total(rows.node), (1,))
    if length <= _MOST_ADDED:
        return _folded(np.add, rows)
    from scipy.sparse import csr_array

    entries = np.ones(rows.size), np.arange(rows.size), np.arange(count + 1) * length
    return from_node(rows.tape, matvec(csr_array(entries), rows.node), (count,))


def _accumulated(ufunc: Any, tape: Tape, a: Any, axis: int | None = None) -> Any:
    """Each pass doubles the span that every element has taken in."""
    result = lifted(tape, a).astype(float)
    if axis is None:
        result, axis = result.ravel(), 0
    along, span = np.moveaxis(result, axis, 0), 1
    while span < len(along):
        along[span:] = ufunc(along[:-span], along[span:])
        span *= 2
    return result


def _extreme(ufunc: Any, tape: Tape, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    result = reduced(ufunc, tape, a, axis, keepdims=keepdims)
    return result.astype(a.dtype)


def _as_method(handler: Any, tape: Tape, a: Any, axis: Any = 0) -> Any:
    return handler(tape, a, axis)


for _ufunc, _reduce, _functions in (
    (np.add, reduced, [np.sum]),
    (np.multiply, reduced, [np.prod]),
    (np.maximum, _extreme, [np.max, np.amax]),
    (np.minimum, _extreme, [np.min, np.amin]),
    (np.logical_and, reduced, [np.all]),
    (np.logical_or, reduced, [np.any]),
):
    implements(*_functions)(partial(_reduce, _ufunc))
    UFUNCS[f"{_ufunc.__name__}.reduce"] = partial(_as_method, partial(_reduce, _ufunc))

for _ufunc, _function in (np.add, np.cumsum), (np.multiply, np.cumprod):
    FUNCTIONS[_function] = partial(_accumulated, _ufunc)
    UFUNCS[f"{_ufunc.__name__}.accumulate"] = partial(_as_method, FUNCTIONS[_function])


@implements(np.mean)
def _mean(tape: Tape, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.size == 0:
        tape.refuse(f"An array of shape {a.shape} has no mean.")
    sums = np.sum(a, axis, keepdims=keepdims)
    return sums / (a.size // sums.size)


@implements(np.var)
def _var(tape: Tape, a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = np.sum((a - np.mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    if (count := a.size // squares.size) <= ddof:
        tape.refuse(f"ddof is {ddof}; it must be below the number of values, {count}.")
    return squares / (count - ddof)


@implements(np.std)
def _std(tape: Tape, a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(tape, a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.trace)
def _trace(tape: Tape, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@implements(np.linalg.norm)
def _norm(tape: Tape, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    count = x.ndim if axis is None else np.size(axis)
    if ord is None or (ord, count) in ((2, 1), ("fro", 2)):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if count != 1 or ord not in (1, np.inf):
        tape.refuse(
            f"ord is {ord!r}; on traced values, a vector's norm must be 1, 2 or inf, and a "
            "matrix's 'fro'. Write the norm out with np.sum."
        )
    return reduced(np.add if ord == 1 else np.maximum, tape, abs(x), axis, keepdims=keepdims)


@implements(np.diff)
def _diff(
    tape: Tape, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Any:
    if n < 0:
        tape.refuse(f"np.diff's n is {n}; it must not be negative.")
    if n == 0:
        return a
    given: list[Any] = [lifted(tape, part) for part in (prepend, a, append) if part is not None]
    end = (*np.moveaxis(operand(tape, a), axis, -1).shape[:-1], 1)
    parts = [np.moveaxis(x, axis, -1) if x.ndim else np.broadcast_to(x, end) for x in given]
    result = np.concatenate(parts, -1)
    difference = np.not_equal if result.dtype == bool else np.subtract
    for _ in range(n):
        result = difference(result[..., 1:], result[..., :-1])
    return np.moveaxis(result, -1, axis)


@implements(np.trapezoid)
def _trapezoid(tape: Tape, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(operand(tape, y), axis, -1)
    if x is not None:
        x = operand(tape, x)
        dx = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    elif np.ndim(dx):
        tape.refuse("On traced values, np.trapezoid's dx must be one number. Give x instead.")
    return np.sum(dx * (y[..., 1:] + y[..., :-1]), -1) / 2


@implements(np.gradient)
def _gradient(tape: Tape, f: Any, *spacings: Any, axis: Any = None) -> Any:
    f = lifted(tape, f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    steps = [operand(tape, step) for step in spacings or [1.0]]
    if any(step.ndim for step in steps) or min(f.shape[k] for k in axes) < 2:
        tape.refuse(
            "On traced values, np.gradient needs an even spacing, given as a number, and two "
            "points or more. Write the differences with np.diff."
        )
    slopes = []
    for k, step in zip(axes, steps * len(axes) if len(steps) == 1 else steps, strict=True):
        g = np.moveaxis(f, k, 0)
        changes = np.concatenate([g[1:2] - g[:1], (g[2:] - g[:-2]) / 2, g[-1:] - g[-2:-1]])
        slopes.append(np.moveaxis(changes / step, 0, k))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)
