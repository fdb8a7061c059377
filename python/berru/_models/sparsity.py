"""Where a Jacobian may be non-zero, and how to get its entries from few tangents."""

from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Indices, require_memory
from .._graph.node import Node, in_order, variable, zeros
from .._graph.operations import JUMPS
from .._graph.taylor import series
from .._jit import Function
from .stage import LANES, Stage

# Up to this many states, every entry is taken to be non-zero.
_ALWAYS_FULL = 2 * LANES

# An entry is held in the pattern, the Jacobian, the matrix to factor and its factors.
_NUMBERS_PER_ENTRY = 8


class JacobianPlan:
    """What `_core.Jacobian` needs for the derivative of a stage's output in its input `state`."""

    def __init__(self, stage: Stage, state: Node) -> None:
        n = state.size
        if n <= _ALWAYS_FULL:
            starts, rows = n * np.arange(n + 1), np.tile(np.arange(n), n)
        else:
            starts, rows = _pattern(stage.output, state)
        self.sparsity = _core.Sparsity(starts, rows, _colours(starts, rows))

        direction = variable(n)
        ((change,),) = series([stage.output], {state: [direction]}, 1)
        inputs = [*stage.fixed, *stage.varying, direction]
        self.tangent = Function(inputs, [change or zeros(n)], LANES)


def _pattern(output: Node, state: Node) -> tuple[Indices, Indices]:
    """Where each column starts, and its rows. The diagonal is included."""
    from scipy.sparse import eye_array

    # For each node, a Boolean matrix of the states on which each of its elements depends.
    reach = {state: eye_array(state.size, dtype=bool, format="csr")}
    for node in in_order([output]):
        if node.op not in JUMPS:
            terms = [_carried(node, i, reach[x]) for i, x in enumerate(node.args) if x in reach]
            if terms:
                reach[node] = reduce(add, terms)
    pattern = (reach[state] + reach.get(output, reach[state])).tocsc()
    pattern.sort_indices()
    return pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)


def _carried(node: Node, number: int, reach: Any) -> Any:
    """The dependence that a node gets from one argument, whose own is `reach`."""
    from scipy.sparse import csr_array

    size = node.args[number].size
    if node.op == "gather":
        targets, positions = node.detail[number]
        links = csr_array((np.ones(len(targets), bool), (targets, positions)), (node.size, size))
    elif node.op == "matvec":
        links = csr_array(node.detail != 0)
    elif node.op in ("sum", "lu", "solve") or size != node.size:
        # Every element depends on all of the argument. One row stands for all of some factors.
        reach = csr_array(np.ones((1, reach.shape[0]), bool)) @ reach
        links = csr_array(np.ones((1 if node.op == "lu" else node.size, 1), bool))
    else:
        return reach
    n = reach.shape[1]
    entries = np.minimum(links @ np.diff(reach.indptr).astype(np.int64), n).sum()
    require_memory(_NUMBERS_PER_ENTRY * int(entries), f"The Jacobian of {n:,} coupled states")
    return links @ reach


def _colours(starts: Indices, rows: Indices) -> Indices:
    """Greedily, the lowest colour for each column that no other in any of its rows has."""
    n = len(starts) - 1
    if 2 * np.bincount(rows).max(initial=0) > n:  # One row alone needs that many colours.
        return np.arange(n)
    taken, colours = [0] * n, []  # The colours in each row, as bits.
    listed = rows.tolist()
    for first, end in pairwise(starts.tolist()):
        column, used = listed[first:end], 0
        for row in column:
            used |= taken[row]
        lowest_free = ~used & (used + 1)
        for row in column:
            taken[row] |= lowest_free
        colours.append(lowest_free.bit_length() - 1)
    return np.array(colours, np.int64)
