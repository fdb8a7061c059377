"""Groups a graph's nodes into passes.

Phases count back from the end, and each node goes in the latest one that its readers allow. An
even phase has a loop for each size of array, and an odd one has the straight-line code between.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .._graph.node import Node
from .placement import GIVEN, Placement

# Work up to this weight is repeated in each pass that needs it.
_MOST_REPEATED = 8
# LLVM's time grows faster than the length of a function, so longer ones are cut.
_LONGEST_PASS = 1500
# A product with this many rows has a pass to itself, for threads to share.
_SHARED_ROWS = 1024


class Pass(NamedTuple):
    """A "serial" pass lists all its nodes in order, a "loop" those that it stores, and a
    "product" its one node."""

    kind: str
    phase: int
    nodes: list[Node]

    @property
    def size(self) -> int:
        return 1 if self.kind == "serial" else self.nodes[0].size


class Schedule:
    """`passes` run in order. `last_read` is a phase after which a node is not needed.

    Each gather in `apart` has a loop of its own, and each in `scattered` is left to the core.
    """

    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[Node], apart: set[Node], scattered: set[Node]
    ) -> None:
        self.placement = Placement(nodes, outputs, apart, scattered)
        self.last_read = dict.fromkeys(outputs, 0)
        self._first_read = dict.fromkeys(outputs, 0)
        self._lengths: Counter[int] = Counter()

        groups: dict[tuple[str, int, Node | int], list[Node]] = defaultdict(list)
        for node in reversed(nodes):
            if node.op not in GIVEN and (kind := self._place(node)):
                alone = kind == "product" or (kind == "loop" and node in apart)
                key = node if alone else node.size if kind == "loop" else 0
                groups[kind, self._first_read[node], key].append(node)

        def order(item: tuple[tuple[str, int, Node | int], list[Node]]) -> tuple[int, bool, bool]:
            (_, phase, key), members = item
            return -phase, not isinstance(key, Node), outputs[0] in members

        self.passes = [
            Pass(kind, phase, members[::-1])
            for (kind, phase, _), members in sorted(groups.items(), key=order)
        ]

    def _place(self, node: Node) -> str | None:
        """Fixes its phase, and returns its kind of pass unless it is fused into its readers."""
        placement = self.placement
        first, last = self._first_read[node], self.last_read[node]
        kind: str | None
        if node.op == "matvec" and node.size >= _SHARED_ROWS:
            kind, first = "product", first + first % 2
        elif not placement.is_looped(node):
            length = max(node.size, len(node.args)) if node in placement.unrolled else 1
            kind, first = "serial", self._with_room(first | 1, length)
            if first != last:
                placement.stored.add(node)
        else:
            if placement.weight[node] > _MOST_REPEATED:
                first = self._with_room(first, 1)
                if first != last:
                    placement.stored.add(node)
            kind = "loop" if node in placement.stored else None
            first += first % 2 if kind else 0

        self._first_read[node] = first
        if kind:
            last = first
        if node.op in ("gather", "matvec"):  # Its sources must be complete before it starts.
            first, last = first | 1, last | 1
        for arg in node.args:
            self._first_read[arg] = max(first, self._first_read.get(arg, first))
            self.last_read[arg] = min(last, self.last_read.get(arg, last))
        return kind

    def _with_room(self, phase: int, length: int) -> int:
        while self._lengths[phase] >= _LONGEST_PASS:
            phase += 2
        self._lengths[phase] += length
        return phase
