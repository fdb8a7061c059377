"""The fixed times at which a right-hand side jumps or has a kink."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Floats, require_memory
from ..._graph.node import Node, in_order, rewritten, with_args
from ..._graph.operations import JUMPS

SWITCHES = JUMPS | {"absolute", "maximum", "minimum"}


class _Line(NamedTuple):
    """slope * t + offset, for each element of a node."""

    slope: Floats
    offset: Floats


def with_knots(
    output: Node, t: Node, inside: Node, span: tuple[float, float]
) -> tuple[Node, Floats]:
    """The times within `span` at which `output` switches, and a graph that is smooth between them.

    It finds the switches whose argument is a line in t. Those that jump then read `inside`, a time
    within the step, so that a step which ends at a knot sees only its own side.
    """
    lines, knots, jumping = {t: _Line(np.ones(1), np.zeros(1))}, [np.empty(0)], set()
    with np.errstate(all="ignore"):
        for node in in_order([output]):
            if node.op == "constant":
                lines[node] = _Line(np.zeros(1), node.detail)
            elif not node.args or not all(arg in lines for arg in node.args):
                continue
            elif node.op in SWITCHES:
                knots.append(_crossings(node, [lines[arg] for arg in node.args], span))
                if node.op in JUMPS:
                    jumping.add(node)
            elif (line := _line_of(node, [lines[arg] for arg in node.args])) is not None:
                lines[node] = line

    def reading_inside(node: Node) -> Node:
        if node not in jumping:
            return node
        return with_args(node, rewritten(node.args, lambda arg: inside if arg is t else arg))

    times = np.unique(np.concatenate(knots))
    smooth = rewritten([output], reading_inside)[0] if jumping else output
    return smooth, times[(span[0] < times) & (times < span[1])]


def _line_of(node: Node, args: list[_Line]) -> _Line | None:
    linear: dict[str, Callable[..., Any]] = {
        "add": operator.add,
        "subtract": operator.sub,
        "negative": operator.neg,
    }
    if node.op in linear:
        return _Line(*map(linear[node.op], *args))
    if node.op in ("multiply", "divide"):
        (a, b), times = args, operator.mul if node.op == "multiply" else operator.truediv
        if node.op == "multiply" and b.slope.any():
            a, b = b, a
        return None if b.slope.any() else _Line(times(a.slope, b.offset), times(a.offset, b.offset))
    if node.op == "gather":
        line = _Line(np.zeros(node.size), np.zeros(node.size))
        for source, given, (targets, positions) in zip(node.args, args, node.detail, strict=True):
            for total, values in zip(line, given, strict=True):
                total[targets] += np.broadcast_to(values, source.size)[positions]
        return line
    return None


def _crossings(node: Node, args: list[_Line], span: tuple[float, float]) -> Floats:
    line = args[0] if len(args) == 1 else _Line(*map(operator.sub, *args))
    slope, offset = np.broadcast_arrays(*line)
    slope, offset = slope[slope != 0], offset[slope != 0]
    levels = np.zeros(1)
    if node.op == "lookup":
        levels = node.detail[0]
    elif node.op == "floor" and len(slope):
        reached = np.outer(span, slope) + offset
        require_memory(
            4 * len(slope) * int(np.ptp(reached)), "The list of times at which rhs jumps"
        )
        levels = np.arange(np.floor(reached.min()), reached.max() + 1)
    return ((levels[:, None] - offset) / slope).ravel()
