"""Symmetric tensors that store only some entries."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from .._arrays import Floats, Indices, positions_in, zeros
from .._dense import product
from .._errors import InputError
from .base import Tensor, earlier_repeats, packed_offsets, repeat_factorials
from .packed import embedded

# Offsets in a packed tensor of more parameters than this overflow 64 bits at order 4.
_MOST_PARAMETERS = {3: 2_000_000, 4: 75_000}


class Sparse(Tensor):
    """Column e of `values` is the entry at the sorted tuple `indices[e]`. Tuples are distinct."""

    def __init__(self, values: Floats, indices: Indices) -> None:
        self.values, self._indices, self.order = values, indices, indices.shape[1]
        self.support = np.flatnonzero(np.bincount(indices.ravel()))
        if len(self.support) > _MOST_PARAMETERS.get(self.order, math.inf):
            raise InputError(
                f"Entries of order {self.order} involve {len(self.support):,} parameters; "
                f"the limit is {_MOST_PARAMETERS[self.order]:,}."
            )

    @classmethod
    def summed(cls, values: Sequence[Floats], indices: Sequence[Indices]) -> "Sparse":
        """From groups of entries, adding those at the same tuple."""
        every = cls(np.concatenate(values, axis=1), np.concatenate(indices))
        order, starts = every.grouped()
        if len(starts) == len(order):
            return every
        sums = np.add.reduceat(every.values[:, order], starts, axis=1)
        return cls(sums, every._indices[order[starts]])

    def grouped(self) -> tuple[Indices, Indices]:
        """An order of the entries in which equal tuples are adjacent, and where each run starts."""
        order, keys = self._sorted_keys
        return order, np.flatnonzero(np.diff(keys, prepend=-1))

    def with_values(self, values: Floats) -> "Sparse":
        return Sparse(values, self._indices)

    def renumbered(self, numbers: Indices) -> "Sparse":
        return Sparse(self.values, np.sort(numbers[self._indices], axis=1))

    def indices(self) -> Indices:
        return self._indices

    def at(self, indices: Indices) -> Floats:
        out = zeros(len(self.values), len(indices))
        order, keys = self._sorted_keys
        places = positions_in(self.support, indices)
        inside = np.flatnonzero((places >= 0).all(axis=1))
        wanted = packed_offsets(places[inside])
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        stored = keys[found] == wanted
        out[:, inside[stored]] = self.values[:, order[found[stored]]]
        return out

    def packed_on(self, support: Indices) -> Floats:
        return embedded(self, support)

    def scaled(self, factors: Floats) -> "Sparse":
        return self.with_values(
            self.values * factors[self._indices, earlier_repeats(self._indices)].prod(axis=1)
        )

    def contract(self, other: Tensor) -> "Sparse":
        # An entry contributes once for each way to split its places between `other` and the result.
        coefficients = self.monomial_coefficients() * math.factorial(other.order)
        values, indices = [], []
        for given in combinations(range(self.order), other.order):
            kept = np.delete(self._indices, given, axis=1)
            values.append(
                coefficients * other.at(self._indices[:, given]) * repeat_factorials(kept)
            )
            indices.append(kept)
        return Sparse.summed(values, indices)

    def evaluate(self, points: Floats) -> Floats:
        out = zeros(len(self.values), len(points))
        coefficients, by_parameter = self.monomial_coefficients(), np.ascontiguousarray(points.T)
        for first in range(0, len(self._indices), 256):
            some = slice(first, first + 256)
            out += product(coefficients[:, some], by_parameter[self._indices[some]].prod(axis=1))
        return out

    def monomial_coefficients(self) -> Floats:
        return self.values / repeat_factorials(self._indices)

    @cached_property
    def _sorted_keys(self) -> tuple[Indices, Indices]:
        keys = packed_offsets(positions_in(self.support, self._indices))
        order = np.argsort(keys, kind="stable")
        return order, keys[order]
