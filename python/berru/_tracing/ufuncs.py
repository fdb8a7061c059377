"""Elementwise functions, each one operation of the graph or composed of a few."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._graph.node import Node, Operand
from .._graph.node import elementwise as op
from .._graph.operations import RULES, power
from .._inputs import is_sparse
from .array import UFUNCS, TracedArray, implements, lifted, mapped, operand
from .sparse import scaled
from .tape import Tape


def _truth(x: Node) -> Node:
    return op("not_equal", x, 0)


def _sign(x: Node) -> Node:
    return op("less", 0, x) - op("less", x, 0)


def _ceil(x: Node) -> Node:
    return -op("floor", -x)


def _trunc(x: Node) -> Node:
    return op("select", op("less", x, 0), _ceil(x), op("floor", x))


def _remainder(a: Node, b: Operand) -> Node:
    return a - op("floor", a / b) * b


def _rint(x: Node) -> Node:
    nearest = op("floor", x + 0.5)
    return nearest - op("equal", nearest - x, 0.5) * _remainder(nearest, 2)  # Halves go to even.


# These two choose between forms that cannot overflow. Written with `absolute` or `maximum`, they
# would have wrong derivatives at the point where the forms meet.
def _logaddexp(a: Node, b: Node) -> Node:
    ascending = op("less", a, b)
    low, high = op("select", ascending, a, b), op("select", ascending, b, a)
    return high + op("log1p", op("exp", low - high))


def _expit(x: Node) -> Node:
    negative = op("less", x, 0)
    small = op("exp", op("select", negative, x, -x))
    return op("select", negative, small, 1) / (1 + small)


_TESTS: dict[str, Callable[..., Node]] = {
    **{name: partial(op, name) for name in ("less", "less_equal", "equal", "not_equal")},
    "greater": lambda a, b: op("less", b, a),
    "greater_equal": lambda a, b: op("less_equal", b, a),
    "logical_and": lambda a, b: _truth(a) * _truth(b),
    "logical_or": lambda a, b: _truth(_truth(a) + _truth(b)),
    "logical_xor": lambda a, b: op("not_equal", _truth(a), _truth(b)),
    "logical_not": lambda x: op("equal", x, 0),
}

_FORMULAS: dict[str, Callable[..., Node]] = {
    **{name: partial(op, name) for name in RULES.keys() - {"scale", "select"}},
    **_TESTS,
    "power": power,
    "float_power": power,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "fabs": partial(op, "absolute"),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "hypot": lambda a, b: op("sqrt", a * a + b * b),
    "exp2": lambda x: op("power", 2, x),
    "log2": lambda x: op("log", x) / math.log(2),
    "log10": lambda x: op("log", x) / math.log(10),
    "logaddexp": _logaddexp,
    "expit": _expit,
    "ndtr": lambda x: 0.5 * op("erfc", x * -math.sqrt(0.5)),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "sign": _sign,
    "heaviside": lambda x, middle: op("select", op("equal", x, 0), middle, op("less", 0, x)),
    "ceil": _ceil,
    "trunc": _trunc,
    "rint": _rint,
    "floor_divide": lambda a, b: op("floor", a / b),
    "remainder": _remainder,
    "fmod": lambda a, b: a - _trunc(a / b) * b,
}

_BITWISE = {
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_ON_TRUTHS = {
    **_BITWISE,
    **dict.fromkeys(("add", "maximum"), "logical_or"),
    **dict.fromkeys(("multiply", "minimum"), "logical_and"),
}


def apply(name: str, tape: Tape, *inputs: Any) -> Any:
    if name == "multiply" and any(map(is_sparse, inputs)):
        return scaled(tape, *inputs)
    if name == "divide" and is_sparse(inputs[0]) and np.ndim(inputs[1]) == 0:
        return scaled(tape, inputs[0], 1 / inputs[1])
    infinite = name in _TESTS or name in ("minimum", "maximum")
    operands = [operand(tape, x, infinite=infinite) for x in inputs]
    if name in _ON_TRUTHS and all(x.dtype == bool for x in operands):
        if name == "add" and not any(x.ndim for x in operands):
            tape.refuse(
                "Two conditions add up to 2 in Python, but to True in NumPy. Write 1.0 * a + b "
                "to count them, or a | b."
            )
        name = _ON_TRUTHS[name]
    elif name in _BITWISE:
        tape.refuse("&, |, ^ and ~ take conditions. Bracket each one, as in (a < x) & (x < b).")
    result = mapped(tape, _FORMULAS[name], *operands)
    result.boolean = name in _TESTS
    return result


def _outer(name: str, tape: Tape, a: Any, b: Any) -> Any:
    a, b = operand(tape, a), operand(tape, b)
    return apply(name, tape, a.reshape(a.shape + (1,) * b.ndim), b)


for _name in _FORMULAS | _BITWISE:
    UFUNCS[_name], UFUNCS[f"{_name}.outer"] = partial(apply, _name), partial(_outer, _name)


@implements(np.where)
def where(tape: Tape, condition: Any, *choices: Any) -> TracedArray:
    if len(choices) != 2:
        tape.refuse("The size of np.where(mask) depends on the values. Write np.where(mask, a, b).")
    condition, a, b = (operand(tape, x) for x in (condition, *choices))
    if isinstance(condition, TracedArray):
        result = mapped(tape, partial(op, "select"), condition, a, b)
    else:
        result = TracedArray(tape, np.where(condition, lifted(tape, a).ids, lifted(tape, b).ids))
    result.boolean = a.dtype == b.dtype == bool
    return result


@implements(np.select)
def _select(tape: Tape, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(tape, condition, choice, default)
    return default


@implements(np.clip)
def _clip(
    tape: Tape, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    result = lifted(tape, a).copy()
    for name, bound in ("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max):
        if bound is not None:
            result = apply(name, tape, result, bound)
    return result


@implements(np.polyval)
def _polyval(tape: Tape, p: Any, x: Any) -> Any:
    x = operand(tape, x)
    result, *rest = operand(tape, p) if len(p) else [0.0]
    for coefficient in rest:
        result = result * x + coefficient
    return result if rest else result + np.zeros(x.shape)
