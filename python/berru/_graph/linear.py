"""The graph's linear operations, applied forwards and transposed. None stands for zeros."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

import numpy as np

from .node import Node, Piece, broadcast, gather, matvec, take, total, with_args

LINEAR = frozenset({"gather", "matvec", "sum"})

# A gather that repeats an element more often than this is transposed as a sparse product.
_MOST_LAYERS = 4


def added(terms: Iterable[Node | None]) -> Node | None:
    """Gathers among the terms merge into one, so that its cost is that of its pieces."""
    present = [term for term in terms if term is not None]
    size = max((term.size for term in present), default=0)
    gathers = [term for term in present if term.op == "gather" and term.size == size > 1]
    if len(gathers) > 1:
        sources = [source for term in gathers for source in term.args]
        pieces = [piece for term in gathers for piece in term.detail]
        merged = set(gathers)
        present = [term for term in present if term not in merged] + [gather(size, sources, pieces)]
    return reduce(add, present) if present else None


def applied(node: Node, args: Sequence[Node | None]) -> Node | None:
    """A linear node's operation on other arguments."""
    present = [(i, arg) for i, arg in enumerate(args) if arg is not None]
    if len(present) == len(args):
        return with_args(node, [arg for _, arg in present]) if args else None
    if not present:
        return None
    return gather(node.size, [arg for _, arg in present], [node.detail[i] for i, _ in present])


def transposed(node: Node, number: int, weights: Node) -> Node:
    """The transpose of a linear node's map from one of its arguments, applied to `weights`."""
    size = node.args[number].size
    if node.op == "sum":
        return broadcast(weights, size)
    if node.op == "matvec":
        matrix = node.detail.T
        return matvec(matrix if isinstance(matrix, np.ndarray) else matrix.tocsr(), weights)

    targets, positions = node.detail[number]
    if size == 1:
        return total(take(weights, targets))
    order = np.argsort(positions, kind="stable")
    targets, positions = targets[order], positions[order]
    repeats = np.arange(len(positions)) - np.searchsorted(positions, positions)
    if (layers := int(repeats.max(initial=0)) + 1) > _MOST_LAYERS:
        from scipy.sparse import csr_array

        ones = np.ones(len(targets))
        return matvec(csr_array((ones, (positions, targets)), shape=(size, node.size)), weights)
    pieces = [Piece(positions[repeats == k], targets[repeats == k]) for k in range(layers)]
    return gather(size, [weights] * layers, pieces)


def outer(u: Node, v: Node) -> Node:
    rows, columns = np.divmod(np.arange(u.size * v.size), v.size)
    return take(u, rows) * take(v, columns)


def product(matrix: Node, x: Node, *, transpose: bool = False) -> Node:
    """A square matrix in C order, which is itself a node, times a vector."""
    from scipy.sparse import csr_array

    entries = np.arange(matrix.size)
    rows, columns = np.divmod(entries, x.size)[:: -1 if transpose else 1]
    sums = csr_array((np.ones(matrix.size), (rows, entries)), shape=(x.size, matrix.size))
    return matvec(sums, matrix * take(x, columns))
