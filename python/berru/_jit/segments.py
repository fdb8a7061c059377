"""Pushes a loop's gathers into its loads, and cuts it into segments in which each load is affine.

Segments that take the same pieces of every gather form a class, and share their code.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Indices
from .._graph.node import Node, Piece
from .placement import pieces_of

# A load whose affine runs are shorter than this on average reads an index table instead.
_SHORTEST_RUN = 6
# A longer segment is cut again at a cache line, so that its stores straddle none.
_ALIGNED_RUN = 64
# Classes repeat terms. Code beyond this many terms, and twice the distinct ones, is too long.
_SPARE_TERMS = 4000


@dataclass(eq=False)
class Reach:
    """The loop's `elements` that need a node, and the `positions` in it that they need."""

    elements: Indices
    positions: Indices
    stride: int = 1
    indexed: bool = False
    """Whether `positions` is read at run time, in which case the stride is through that table."""

    def through(self, piece: Piece, size: int) -> "Reach":
        """Its reach in one source of a gather of that size."""
        if len(piece.targets) == size:
            return Reach(self.elements, piece.positions[self.positions])
        found = np.searchsorted(piece.targets, self.positions).clip(max=len(piece.targets) - 1)
        present = piece.targets[found] == self.positions
        return Reach(self.elements[present], piece.positions[found[present]])

    def choose_stride(self) -> Indices:
        """Returns the elements at which the positions then jump."""
        steps, adjacent = np.diff(self.positions), np.diff(self.elements) == 1
        if not adjacent.any():
            return self.elements[:0]
        usual = int(np.partition(steps[adjacent], middle := adjacent.sum() // 2)[middle])
        jumps = self.elements[1:][adjacent & (steps != usual)]
        if len(jumps) > 2 + len(steps) // _SHORTEST_RUN:
            self.indexed = True
            return jumps[:0]
        self.stride = usual
        return jumps

    def offsets(self, firsts: Indices) -> Indices:
        """In the segment that starts at each, element i reads `offset + stride * i`."""
        found = np.searchsorted(self.elements, firsts)
        return (found if self.indexed else self.positions[found]) - self.stride * firsts


@dataclass(eq=False)
class Term:
    """A node over a reach. It is computed from `args` or else loaded."""

    node: Node
    reach: Reach
    loaded: bool
    args: list["Term"] = field(default_factory=list)
    ragged: bool = False
    """Whether some gather within it has a piece that only some of its elements take."""


@dataclass
class Class:
    """`terms` are in order, each with the arguments that are present in these segments."""

    segments: Indices
    terms: dict[Term, list[Term]]


class Segments:
    """The loop that computes `roots`. Segment k is the elements from `bounds[k]` to the next."""

    def __init__(self, roots: Sequence[Node], stored: set[Node]) -> None:
        self.size = roots[0].size
        everything = np.arange(self.size)
        self.whole = Reach(everything, everything)
        self._stored, self._own = stored, set(roots)
        self._known: dict[tuple[Node, Reach], Term] = {}
        self._reaches: dict[tuple[Reach, int], Reach] = {}
        self._seen: set[Term] = set()
        self.terms: list[Term] = []
        self.roots = [self._expand(root) for root in roots]
        self.bounds = self._cut()
        self._labels, self._classes_of = self._classify()

    def is_too_long(self) -> bool:
        length = sum(len(self._classes_of[id(term.reach.elements)]) for term in self.terms)
        return length > _SPARE_TERMS + 2 * len(self.terms)

    def ragged_gathers(self) -> set[Node]:
        outermost = (term for term in self.terms if term.reach is self.whole)
        return {term.node for term in outermost if term.ragged and term.node.op == "gather"}

    def classes(self) -> list[Class]:
        order = np.argsort(self._labels, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self._labels[order])) + 1)
        classes = [Class(segments, {}) for segments in groups]
        for term in self.terms:
            present = defaultdict(list)
            for arg in term.args:
                for label in self._classes_of[id(arg.reach.elements)]:
                    present[label].append(arg)
            for label in self._classes_of[id(term.reach.elements)]:
                classes[label].terms[term] = present[label]
        return classes

    def _expand(self, root: Node) -> Term:
        top = self._term(root, self.whole)
        stack = [(top, False)]
        while stack:
            term, ready = stack.pop()
            if ready:
                count = len(term.reach.elements)
                term.ragged = any(a.ragged or len(a.reach.elements) < count for a in term.args)
                self.terms.append(term)
            elif term not in self._seen:
                self._seen.add(term)
                term.args = [] if term.loaded else self._arguments(term)
                stack.append((term, True))
                stack.extend((arg, False) for arg in reversed(term.args))
        return top

    def _term(self, node: Node, reach: Reach) -> Term:
        if (node, reach) not in self._known:
            loaded = node in self._stored and node not in self._own
            self._known[node, reach] = Term(node, reach, loaded)
        return self._known[node, reach]

    def _arguments(self, term: Term) -> list[Term]:
        node, outer = term.node, term.reach
        if node.op != "gather":
            return [self._term(arg, outer) for arg in node.args]
        args = []
        for source, piece in pieces_of(node):
            if (key := (outer, id(piece))) not in self._reaches:
                direct = outer is self.whole
                self._reaches[key] = Reach(*piece) if direct else outer.through(piece, node.size)
            if len(self._reaches[key].elements):
                args.append(self._term(source, self._reaches[key]))
        return args

    def _cut(self) -> Indices:
        cuts = np.zeros(self.size + 1, bool)
        cuts[[0, -1]] = True
        for reach in self._reaches.values():
            if 0 < len(elements := reach.elements) < self.size:
                gaps = np.flatnonzero(np.diff(elements) > 1)
                cuts[elements[gaps] + 1] = cuts[elements[gaps + 1]] = True
                cuts[elements[0]] = cuts[elements[-1] + 1] = True
        loads = {term.reach for term in self.terms if term.loaded and term.node.size > 1}
        for reach in loads - {self.whole}:
            cuts[reach.choose_stride()] = True
        bounds = np.flatnonzero(cuts)
        long = bounds[:-1][np.diff(bounds) >= _ALIGNED_RUN]
        return np.union1d(bounds, long + -long % 8)

    def _classify(self) -> tuple[Indices, dict[int, list[int]]]:
        """Each segment's class, and the classes within each array of elements, by its identity."""
        firsts = self.bounds[:-1]
        starting = np.full(self.size, -1)
        starting[firsts] = np.arange(len(firsts))
        labels, unused = np.zeros(len(firsts), np.int64), 1
        covered = {}
        for elements in {id(t.reach.elements): t.reach.elements for t in self.terms}.values():
            if len(elements) == self.size:
                covered[id(elements)] = np.arange(len(firsts))
                continue
            segments = covered[id(elements)] = (found := starting[elements])[found >= 0]
            labels[segments] = unused + np.unique(labels[segments], return_inverse=True)[1]
            unused += len(segments)
        labels = np.unique(labels, return_inverse=True)[1]
        return labels, {key: np.unique(labels[own]).tolist() for key, own in covered.items()}
