"""Which nodes are unrolled, which are fused into their readers, and which are kept in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._graph.node import Node, Piece
from .instructions import cost_of

GIVEN = frozenset({"input", "constant"})

_MOST_UNROLLED = 4
# The most work, in additions for each element, that may be fused into the gathers that read it.
_MOST_GATHERED = 32
# Anything this cheap is as fast to compute again as to load.
_TRIVIAL = 2


def pieces_of(gather: Node) -> Iterator[tuple[Node, Piece]]:
    pairs = zip(gather.args, gather.detail, strict=True)
    return ((source, piece) for source, piece in pairs if len(piece.targets))


def is_view(node: Node) -> bool:
    return node.op == "gather" and len(node.args) == 1


class Placement:
    """`nodes` are in order. Those in none of the sets are fused into loops.

    unrolled: Computed in straight-line code, with a register for each element.
    called: Computed by the core, from memory to memory.
    stored: Held in memory. Scheduling adds those that several passes need.
    weight: The cost of an element of a fused node, with all that is fused into it.
    """

    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[Node], apart: set[Node], scattered: set[Node]
    ) -> None:
        self.unrolled: set[Node] = set()
        self.called: set[Node] = set()
        self.stored = {*outputs, *apart}
        for node in nodes:
            if node.op in GIVEN:
                self.stored.add(node)
            elif node in scattered or self._needs_call(node):
                self.called.add(node)
                self.stored.update((node, *node.args))
            elif node.size <= _MOST_UNROLLED or self._collects_scalars(node):
                self.unrolled.add(node)
                self._store_sources(node)
        self.weight: dict[Node, int] = {}
        self._weigh([node for node in nodes if node.op not in GIVEN and self.is_looped(node)])

    def is_looped(self, node: Node) -> bool:
        return node not in self.unrolled and node not in self.called

    def _needs_call(self, node: Node) -> bool:
        if node.op == "sum":
            return node.args[0] not in self.unrolled
        return node.op in ("matvec", "lu", "solve")

    def _collects_scalars(self, node: Node) -> bool:
        """Whether it is a gather mostly of unrolled values, as scalar-style models return."""
        if node.op != "gather":
            return False
        entries = scalars = 0
        for source, piece in pieces_of(node):
            count = len(piece.targets)
            entries += count
            if source in self.unrolled or count == 1:
                scalars += min(count, source.size)
        return entries <= 2 * scalars and node.size <= 8 * scalars

    def _store_sources(self, unrolled: Node) -> None:
        """Unrolled code finds an element through views, but never computes it."""
        for source in unrolled.args:
            while is_view(source) and self.is_looped(source) and source not in self.stored:
                source = source.args[0]
            if source not in self.unrolled:
                self.stored.add(source)

    def _weigh(self, looped: Sequence[Node]) -> None:
        reads: Counter[Node] = Counter()
        for node in looped:
            if node.op == "gather":
                for source, piece in pieces_of(node):
                    reads[source] += -(-len(piece.targets) // source.size)
        for node in looped:
            own = len(node.args) if node.op == "gather" else cost_of(node.op)
            fused = sum(self.weight.get(arg, 0) for arg in node.args if arg not in self.stored)
            # Shared arguments count once for each path, so without a cap this grows exponentially.
            weight = self.weight[node] = min(own + fused, _MOST_GATHERED + 1)
            if weight > _TRIVIAL and weight * reads[node] > _MOST_GATHERED:
                self.stored.add(node)
            self.stored.update(arg for arg in node.args if arg in self.unrolled)
