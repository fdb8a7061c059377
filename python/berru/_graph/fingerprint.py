"""Recognising a graph that has been traced before, with the same data."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .node import Node, in_order

# Larger graphs are not worth remembering: their runs dwarf their preparation.
_MOST_BYTES = 1 << 20


def fingerprint(inputs: Sequence[Node], output: Node) -> Hashable | None:
    """Equal for two graphs only if they are the same function. None for one with much data."""
    numbers = {node: number for number, node in enumerate(inputs)}
    lines: list[Hashable] = [tuple(node.size for node in inputs)]
    held = 0
    for node in in_order([output]):
        if node not in numbers:
            arrays = list(_arrays_in(node.detail))
            if (held := held + 100 + sum(array.nbytes for array in arrays)) > _MOST_BYTES:
                return None
            data = [(array.shape, array.dtype.char, array.tobytes()) for array in arrays]
            lines.append((node.op, node.size, *(numbers[arg] for arg in node.args), *data))
            numbers[node] = len(numbers)
    return *lines, numbers[output]


def _arrays_in(detail: Any) -> Iterator[Any]:
    if isinstance(detail, tuple):
        for item in detail:
            yield from _arrays_in(item)
    elif hasattr(detail, "indptr"):
        yield from (detail.indptr, detail.indices, detail.data)
    elif detail is not None:
        yield np.asarray(detail)
