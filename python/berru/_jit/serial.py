"""Passes without loops of their own: straight-line code, and calls to the core."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._graph.node import Node
from .placement import Placement, pieces_of
from .writer import Value, Writer

# LLVM takes quadratic time to order the stores of one block.
_STORES_IN_BLOCK = 64


def write_product(writer: Writer, node: Node, begin: int | str, end: int | str) -> None:
    """A range of rows of a matvec."""
    memory, matrix = writer.memory, node.detail
    ends = memory[node], memory.with_lanes(node.args[0])
    if isinstance(matrix, np.ndarray):
        writer.call(
            "dense", memory.lanes, *ends, memory.floats(matrix), matrix.shape[1], begin, end
        )
    else:
        pattern = memory.indices(matrix.indptr), memory.indices(matrix.indices)
        writer.call("sparse", memory.lanes, *ends, memory.floats(matrix.data), *pattern, begin, end)


class SerialWriter:
    def __init__(self, writer: Writer, placement: Placement) -> None:
        self._writer, self._placement = writer, placement
        self._values: dict[Node, list[Value]] = {}

    def write(self, nodes: Sequence[Node]) -> None:
        writer = self._writer
        for node in nodes:
            if node in self._placement.called:
                self._call(node)
                continue
            values = self._values[node] = []
            for index, value in enumerate(self._unrolled(node)):
                values.append(value)
                if node in self._placement.stored:
                    place = writer.memory[node].plus(index * writer.memory.lanes)
                    writer.store(value, writer.pointer(place))
                if (index + 1) % _STORES_IN_BLOCK == 0:
                    writer.cut()

    def _unrolled(self, node: Node) -> Iterator[Value]:
        writer, element = self._writer, self._element
        if node.op == "sum":
            yield writer.total([element(node.args[0], i) for i in range(node.args[0].size)])
        elif node.op == "gather":
            entries: list[list[tuple[Node, int]]] = [[] for _ in range(node.size)]
            for source, piece in pieces_of(node):
                for target, position in zip(*(indices.tolist() for indices in piece), strict=True):
                    entries[target].append((source, position))
            yield from (writer.total([element(*entry) for entry in own]) for own in entries)
        else:
            for i in range(node.size):
                yield writer.apply(node, [element(x, i if x.size > 1 else 0) for x in node.args])

    def _element(self, node: Node, index: int) -> Value:
        while node not in self._values:
            if node in self._placement.stored:
                return self._writer.load_element(node, index)
            (node,), ((targets, positions),) = node.args, node.detail  # It is a view.
            found = targets.searchsorted(index)
            if found == len(targets) or targets[found] != index:
                return self._writer.total([])
            index = int(positions[found])
        return self._values[node][index]

    def _call(self, node: Node) -> None:
        writer, memory = self._writer, self._writer.memory
        out, lanes = memory[node], memory.lanes
        if node.op == "matvec":
            write_product(writer, node, 0, node.size)
        elif node.op == "gather":
            writer.call("clear", lanes, out, node.size)
            for source, piece in pieces_of(node):
                tables = map(memory.indices, piece)
                writer.call(
                    "scatter", lanes, out, memory.with_lanes(source), *tables, len(piece[0])
                )
        else:
            name = "solve_transposed" if node.op == "solve" and node.detail else node.op
            size = math.isqrt(node.size) if node.op == "lu" else node.args[-1].size
            writer.call(name, lanes, out, *map(memory.with_lanes, node.args), size)
