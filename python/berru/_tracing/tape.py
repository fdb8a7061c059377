"""The record of one trace, which gives every element of every node a number: its id.

A traced array is an array of ids, so NumPy itself does all indexing, reshaping and assignment,
views included. A gather enters the graph only when arithmetic needs the elements in one node.
"""

import sys
from collections.abc import Hashable
from itertools import pairwise
from traceback import walk_stack
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from .._arrays import Floats, Indices
from .._errors import InputError
from .._graph.node import Node, Piece, constant, gather
from . import refusals

ZERO, UNASSIGNED = 0, -1


class Tape:
    def __init__(self) -> None:
        self.finished = False
        self.refusal: tuple[refusals.Place | None, str] | None = None
        # Equal matrices share one snapshot, however often a loop multiplies by them.
        self.matrices: dict[Hashable, Any] = {}
        # The living results of np.asarray, by the identity of the ids' memory and their own.
        self.exports: WeakValueDictionary[tuple[int, int], Any] = WeakValueDictionary()
        self._nodes: list[Node] = []
        self._firsts = np.zeros(64, np.int64)
        self._first_of: dict[Node, int] = {}
        self._gathers: dict[bytes, Node] = {}
        self._count = 0
        self.ids(constant(0), ())

    def refuse(self, reason: str) -> NoReturn:
        """The reason is kept, since NumPy or the user's code may replace or swallow the error."""
        if self.finished:
            raise InputError(refusals.STALE)
        self.refusal = self.refusal or (refusals.users_place(walk_stack(sys._getframe())), reason)
        raise InputError(reason)

    def ids(self, node: Node, shape: tuple[int, ...]) -> Any:
        """A new array of the node's ids, or a NumPy scalar if the shape is ()."""
        if (first := self._first_of.get(node)) is None:
            if len(self._nodes) == len(self._firsts):
                self._firsts = np.tile(self._firsts, 2)
            first = self._first_of[node] = self._firsts[len(self._nodes)] = self._count
            self._nodes.append(node)
            self._count += node.size
        return np.arange(first, first + node.size).reshape(shape) if shape else np.int64(first)

    def constant_ids(self, values: Floats) -> Any:
        ids = np.full(values.shape, ZERO, np.int64)
        if (kept := values[values != 0]).size:
            ids[values != 0] = self.ids(constant(kept), kept.shape)
        return ids[()]

    def node(self, ids: Any) -> Node:
        """A node that holds these elements, in C order."""
        flat = ids.ravel()
        if flat.size:
            first = int(flat[0])
            node = self._nodes[self._owners(first)]
            whole = node.size == flat.size and self._first_of[node] == first
            if whole and (flat.size == 1 or (flat[1:] - flat[:-1] == 1).all()):
                return node
        if (key := flat.tobytes()) not in self._gathers:
            self._gathers[key] = self._gathered(flat)
        return self._gathers[key]

    def _owners(self, ids: Any) -> Any:
        return self._firsts[: len(self._nodes)].searchsorted(ids, "right") - 1

    def _gathered(self, ids: Indices) -> Node:
        if (ids == UNASSIGNED).any():
            self.refuse(refusals.UNASSIGNED)
        targets = np.flatnonzero(ids != ZERO)
        owners = self._owners(ids[targets])
        order = np.argsort(owners, kind="stable")
        targets, owners = targets[order], owners[order]
        positions = ids[targets] - self._firsts[owners]
        starts = [0, *(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist(), len(owners)]
        runs = [slice(*ends) for ends in pairwise(starts)] if len(owners) else []
        sources = [self._nodes[owners[run.start]] for run in runs]
        return gather(len(ids), sources, [Piece(targets[run], positions[run]) for run in runs])
