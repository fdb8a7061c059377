"""A plain NumPy evaluator of graphs, and seeded random graphs to try it on."""

import numpy as np
from scipy import sparse, special

from berru._graph import node as g
from berru._graph.node import Piece

_OWN = {
    "select": lambda c, a, b: np.where(c != 0, a, b),
    "scale": lambda a, b: np.where(a == 0, 0, a * b),
    "erf": special.erf,
    "erfc": special.erfc,
}


def elementwise(op, *args):
    with np.errstate(all="ignore"):
        return np.asarray((_OWN.get(op) or getattr(np, op))(*args), float)


def _value(node, args):
    if node.op == "constant":
        return node.detail
    if node.op == "gather":
        out = np.zeros(node.size)
        for source, (targets, positions) in zip(args, node.detail, strict=True):
            out[targets] += source[positions]
        return out
    if node.op == "matvec":
        return node.detail @ args[0]
    if node.op == "sum":
        return args[0].sum(keepdims=True)
    if node.op == "lookup":
        knots, values = node.detail
        return values[np.searchsorted(knots, args[0], "right")]
    if node.op == "lu":
        return args[0]
    if node.op == "solve":
        matrix = args[0].reshape(node.size, node.size)
        return np.linalg.solve(matrix.T if node.detail else matrix, args[1])
    return elementwise(node.op, *args)


def evaluate(inputs, outputs, arrays):
    values = dict(zip(inputs, arrays, strict=True))
    for node in g.in_order(outputs):
        if node not in values:
            values[node] = _value(node, [values[arg] for arg in node.args])
    return [values[node] for node in outputs]


def roll(x, shift, shape=-1, axis=0):
    return g.take(x, np.roll(np.arange(x.size).reshape(shape), shift, axis).ravel())


def _piece(rng, size, source):
    """Targets and positions of each kind that models and their adjoints make."""
    everything, first = np.arange(size), rng.integers(size)
    targets = [
        everything,
        everything,
        everything[first : first + 1],
        everything[min(first, 2) : max(size - 1, 1)],
        everything[first:],
        everything[first % 2 :: 2],
        everything[everything % 11 > 0],
        everything[rng.random(size) < 0.5],
    ][rng.integers(8)]
    steps = np.arange(len(targets))
    positions = [
        steps,
        steps + rng.integers(source.size),
        steps - 1,
        -steps,
        3 * steps,
        steps // 9,
        0 * steps,
        rng.integers(source.size, size=len(targets)),
    ][rng.integers(8)]
    return Piece(targets, positions % source.size)


def random_graph(rng, sizes, count):
    """Inputs and outputs. Every operation is continuous, so rounding cannot change a branch."""
    inputs = [g.variable(size) for size in sizes]
    nodes = inputs + [g.constant(rng.normal(size=size)) for size in sizes]

    def pick(size=None):
        fitting = [node for node in nodes if size is None or node.size in (size, 1)]
        return fitting[-1 - min(int(rng.exponential(4)), len(fitting) - 1)]

    for _ in range(count):
        x, size, kind = pick(), int(rng.choice(sizes)), rng.random()
        if kind < 0.4:
            op = rng.choice(["add", "subtract", "multiply", "multiply", "maximum", "scale"])
            new = g.elementwise(str(op), x, pick(x.size))
        elif kind < 0.55:
            new = g.elementwise(str(rng.choice(["sin", "tanh", "negative", "absolute"])), x)
        elif kind < 0.9:
            sources = [pick() for _ in range(rng.choice([1, 1, 1, 2, 3, 9]))]
            new = g.gather(size, sources, [_piece(rng, size, source) for source in sources])
        elif kind < 0.95:
            new = g.total(x) / x.size
        else:
            entries = rng.integers([[size], [x.size]], size=(2, 2 * size))
            matrix = sparse.csr_array((rng.normal(size=2 * size) / 2, entries), (size, x.size))
            dense = size * x.size < 1e5 and rng.random() < 0.5
            new = g.matvec(matrix.toarray() if dense else matrix, x)
        nodes.append(new)
    return inputs, [pick() for _ in range(rng.integers(1, 5))]
