"""Functions that make arrays or move their elements. NumPy does the work, on the ids."""

from functools import partial
from typing import Any

import numpy as np

from . import refusals
from .array import FUNCTIONS, TracedArray, implements, lifted, tape_of
from .tape import UNASSIGNED, ZERO, Tape

# Those that fill with zeros belong here too, because the id of zero is 0.
_MOVES = (
    "array_split broadcast_to copy delete diag diagflat diagonal expand_dims flip fliplr flipud "
    "hsplit matrix_transpose moveaxis ravel repeat reshape roll rot90 split squeeze swapaxes take "
    "tile transpose tril triu vsplit"
)
_JOINS = "column_stack concatenate dstack hstack stack vstack"
_EACH = "atleast_1d atleast_2d atleast_3d broadcast_arrays meshgrid"


def _on_ids(function: Any, tape: Tape, ids: Any, boolean: bool, args: Any, options: Any) -> Any:
    others = [*args, *options.values()]
    if tape_of(others):
        tape.refuse(refusals.INDEX)
    # The layout of ids in memory need not be that of the arrays they stand for.
    if "dtype" in options or any(isinstance(x, str) and x.upper() in ("A", "K") for x in others):
        tape.refuse(f"On traced values, {function.__name__} takes no dtype, and no order A or K.")
    result = function(ids, *args, **options)
    if any(result is other for other in others):
        tape.refuse(f"On traced values, {function.__name__} takes no out. Assign its result.")
    if isinstance(result, list):
        return [TracedArray(tape, part, boolean) for part in result]
    return TracedArray(tape, result, boolean)


def _move(function: Any, tape: Tape, a: Any, /, *args: Any, **options: Any) -> Any:
    a = lifted(tape, a)
    return _on_ids(function, tape, a.ids, a.boolean, args, options)


def _join(function: Any, tape: Tape, arrays: Any, /, *args: Any, **options: Any) -> Any:
    parts = [lifted(tape, part) for part in arrays]
    boolean = all(part.boolean for part in parts)
    return _on_ids(function, tape, [part.ids for part in parts], boolean, args, options)


def _each(function: Any, tape: Tape, *arrays: Any, **options: Any) -> Any:
    parts = [lifted(tape, part) for part in arrays]
    result = function(*(part.ids for part in parts), **options)
    if isinstance(result, np.ndarray):
        return parts[0].moved(result)
    return tuple(part.moved(ids) for part, ids in zip(parts, result, strict=True))


def _measure(function: Any, tape: Tape, a: Any, *args: Any, **options: Any) -> Any:
    return function(a.ids, *args, **options)


for _names, _handler in (
    (_MOVES, _move),
    (_JOINS, _join),
    (_EACH, _each),
    ("ndim shape size", _measure),
):
    for _function in (getattr(np, name) for name in _names.split()):
        FUNCTIONS[_function] = partial(_handler, _function)


@implements(np.block)
def _block(tape: Tape, arrays: Any) -> TracedArray:
    truths = []

    def ids(nest: Any) -> Any:
        if isinstance(nest, list):
            return [ids(item) for item in nest]
        part = lifted(tape, nest)
        truths.append(part.boolean)
        return part.ids

    return TracedArray(tape, np.block(ids(arrays)), all(truths))


@implements(np.append)
def _append(tape: Tape, arr: Any, values: Any, axis: int | None = None) -> Any:
    return _join(np.concatenate, tape, [arr, values], axis)


@implements(np.insert)
def _insert(tape: Tape, arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr = lifted(tape, arr)
    return _move(np.insert, tape, arr, obj, lifted(tape, values).astype(arr.dtype).ids, axis)


@implements(np.pad)
def _pad(
    tape: Tape, array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None
) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        tape.refuse(
            f"np.pad's mode is {mode!r}; on traced values it must be constant, edge, reflect, "
            "symmetric or wrap. Compute the border, and join it on with np.concatenate."
        )
    options = {}
    if constant_values is not None:
        options["constant_values"] = lifted(tape, constant_values).astype(array.dtype).ids
    return _move(np.pad, tape, array, pad_width, mode, **options)


def _blank(fill: int, tape: Tape, shape: Any, dtype: Any = None) -> TracedArray:
    if np.dtype(dtype) not in (np.float64, np.bool_):
        tape.refuse(f"A traced array holds float64, not {np.dtype(dtype)}. Leave out dtype.")
    return TracedArray(tape, np.full(shape, fill, np.int64), np.dtype(dtype) == np.bool_)


def _blank_like(
    fill: int, tape: Tape, a: Any, dtype: Any = None, *, shape: Any = None
) -> TracedArray:
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    return _blank(fill, tape, shape, dtype)


FUNCTIONS[np.zeros], FUNCTIONS[np.zeros_like] = partial(_blank, ZERO), partial(_blank_like, ZERO)
FUNCTIONS[np.empty] = partial(_blank, UNASSIGNED)
FUNCTIONS[np.empty_like] = partial(_blank_like, UNASSIGNED)


@implements(np.full_like)
def _full_like(
    tape: Tape, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None
) -> TracedArray:
    result = _blank_like(ZERO, tape, a, dtype, shape=shape)
    result.fill(fill_value)
    return result


@implements(np.ones_like)
def _ones_like(tape: Tape, a: Any, dtype: Any = None, *, shape: Any = None) -> TracedArray:
    return _full_like(tape, a, 1, dtype, shape=shape)


@implements(np.copyto)
def _copyto(tape: Tape, dst: Any, src: Any, casting: Any = None) -> None:
    """Also what np.full calls to fill its array."""
    dst[...] = src
