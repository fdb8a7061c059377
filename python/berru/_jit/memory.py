"""Where each stored node lives, and the data that a kernel reads at run time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._graph.node import Node
from .schedule import Schedule

_CACHE_LINE = 8


class Place(NamedTuple):
    """`offset` numbers into entry `slot` of the argument "inputs", "outputs" or "data", or else
    into "scratch"."""

    area: str
    slot: int = 0
    offset: int = 0

    @property
    def is_read_only(self) -> bool:
        return self.area in ("inputs", "data")

    def plus(self, count: int) -> "Place":
        return Place(self.area, self.slot, self.offset + count)


class Memory:
    """Arrays have `lanes` numbers for each element, except in `data`, which all lanes share."""

    def __init__(
        self, nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node], lanes: int
    ) -> None:
        self.lanes = lanes
        self.scratch_size = 0
        numbers = [node for node in nodes if node.op == "constant" and node.size == 1]
        self.data: list[NDArray[Any]] = [np.array([node.number for node in numbers], np.float64)]
        self._slots: dict[int, tuple[int, Any]] = {}
        self._places = {node: Place("data", 0, k) for k, node in enumerate(numbers)}
        self._places |= {node: Place("inputs", k) for k, node in enumerate(inputs)}
        self._places |= {node: Place("outputs", k) for k, node in enumerate(outputs)}

    def __getitem__(self, node: Node) -> Place:
        return self._places.get(node) or self.floats(node.detail)

    def floats(self, values: Any) -> Place:
        return self._captured(values, np.float64)

    def indices(self, values: Any) -> Place:
        return self._captured(values, np.int64)

    def with_lanes(self, node: Node) -> Place:
        """Its place, as an operand of the core's functions."""
        if node.op == "constant" and self.lanes > 1:
            return self.floats(np.repeat(node.detail, self.lanes))
        return self[node]

    def allocate(self, schedule: Schedule) -> None:
        """Gives scratch to the other stored nodes, reusing what is no longer read."""
        free: dict[int, list[int]] = defaultdict(list)
        expiring: dict[int, list[tuple[int, int]]] = defaultdict(list)
        phase = schedule.passes[0].phase if schedule.passes else 0
        for step in schedule.passes:
            # A reader may be one phase later than it asked its arguments to be ready.
            while phase > step.phase:
                for length, offset in expiring.pop(phase + 1, ()):
                    free[length].append(offset)
                phase -= 1
            for node in step.nodes:
                if node in schedule.placement.stored and node not in self._places:
                    length = node.size * self.lanes
                    offset = free[length].pop() if free[length] else self._extend(length)
                    self._places[node] = Place("scratch", 0, offset)
                    expiring[schedule.last_read[node]].append((length, offset))

    def _extend(self, length: int) -> int:
        if length >= _CACHE_LINE:
            self.scratch_size += -self.scratch_size % _CACHE_LINE
        self.scratch_size += length
        return self.scratch_size - length

    def _captured(self, values: Any, dtype: type) -> Place:
        if id(values) not in self._slots:  # Holding `values` keeps its identity from being reused.
            self._slots[id(values)] = len(self.data), values
            self.data.append(np.require(values, dtype, ["C", "A"]))
        return Place("data", self._slots[id(values)][0])
