"""Finite differences that choose their own steps and estimate their own error.

A derivative is a product of second-order stencils, taken with steps h and 2h and extrapolated.
Its error is the size of that extrapolation, plus the responses' noise as the stencil magnifies it.
"""

import itertools
import math
from collections import Counter
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from .._arrays import Floats, Indices, Mask
from .._names import Axis, listing
from .._tensor.base import repeat_factorials
from .blackbox_runs import Move, Runs
from .model import ModelError

# Noise is what a quartic leaves unexplained along one line. Uneven spacing keeps
# the stairs of a rounded output from lining up.
_LINE = np.append(0, np.arange(1, 15) - np.random.default_rng(1).uniform(0, 0.7, 14)) / 14
_QUARTIC = np.vander(_LINE, 5, increasing=True)
_UNEXPLAINED = np.linalg.qr(_QUARTIC, mode="complete")[0][:, 5:].T
_FIRST_SLOPE = np.linalg.pinv(_QUARTIC)[1]
_NEAR, _FAR = 2.0**-12, 0.25
"""The lengths of that line, as shares of the room."""
_RESOLVED, _FLAT = 100, 12
"""A change of this many times the noise gives a usable slope, or might be noise alone."""

_NOISE_DEVIATIONS = 3
_CONTRADICTION = 5
_NO_DIGIT = 0.1
_NEGLIGIBLE = {1: 1e-2, 2: 6e-3, 3: 3e-3, 4: 1e-3}
"""By order, a term that adds 1% to a response if the scales are normal standard deviations."""
_MOST_HALVINGS = 16


class Differences(NamedTuple):
    """Each is (derivatives, m)."""

    values: Floats
    truncation: Floats
    noise: Floats

    @property
    def error(self) -> Floats:
        return self.truncation + self.noise


class Differencer:
    """Derivatives of `runs` at its centre.

    Args:
        scale: The size of a change that matters in each coordinate.
        room: How far each may move. Where it is `one_sided`, the sign says which way.
    """

    def __init__(self, runs: Runs, scale: Floats, room: Floats, one_sided: Mask) -> None:
        self._runs, self._scale, self._room, self._one_sided = runs, scale, room, one_sided
        self._largest_term = np.zeros_like(runs.centre)
        rng, count = np.random.default_rng(0), len(room)
        signs = np.where(one_sided, 1, rng.choice([-1, 1], count))
        self._direction = room * signs * rng.uniform(0.5, 1, count)
        self._slopes, self._slope_errors = np.zeros((2, count, len(runs.centre)))

        noise, change = self._probe(_NEAR)
        self.flat: Mask = change <= _RESOLVED * noise
        variation = change / _NEAR
        if self.flat.any():
            far_noise, far_change = self._far_probe
            variation = np.where(self.flat, far_change / _FAR, variation)
            noise = np.where(change > 0, noise, far_noise)
            self.flat &= far_change <= _FLAT * np.maximum(noise, far_noise)
        self.noise: Floats = noise
        self._relative_noise = (noise[~self.flat] / variation[~self.flat]).max(initial=1e-16)

    def derivatives(self, indices: Indices) -> Differences:
        """Those at sorted tuples (count, order). Ask for the first order before any subset."""
        order = indices.shape[1]
        found = self._differences(indices, self._steps(np.unique(indices), order))
        # Magnified noise would pass for a derivative, and be larger than any true one.
        found.values[np.abs(found.values) <= np.where(self.flat, found.error, found.noise)] = 0
        terms = self._terms(found.values, indices).max(axis=0)
        self._largest_term = np.maximum(self._largest_term, terms)
        return found

    def require_digits(self, found: Differences, indices: Indices, responses: Axis) -> None:
        self._look_further_if_lost(found, indices)
        lost = np.flatnonzero(self._lost(found, indices) | self.flat.all())
        if not len(lost):
            return
        first = lost[0]
        raise ModelError(
            f"The differences of order {indices.shape[1]} have no correct digit for the responses "
            f"{listing(responses.labels(lost))}. Response {responses.label(first)!r} is "
            f"{self._runs.centre[first]:.6g}, changes by {self._runs.largest_change[first]:.2g} "
            f"at most, and has noise of about {self.noise[first]:.2g}. Have the solver print more "
            "digits or converge further, lower the order, or give berru.sensitivities a scale= "
            "over which the responses change clearly and smoothly."
        )

    def size(self) -> Floats:
        """How much each response is known to change over the scales."""
        return np.maximum(self._largest_term, self._runs.largest_change)

    def _along_line(self, length: float) -> Floats:
        """The responses' changes along a line on which all coordinates move."""
        points = np.outer(length * _LINE[1:], self._direction).tolist()
        return self._runs.changes([(), *(tuple(enumerate(point)) for point in points)])

    def _probe(self, length: float) -> tuple[Floats, Floats]:
        """Each response's noise and range."""
        changes = self._along_line(length)
        scatter = np.hypot.reduce(_UNEXPLAINED @ changes) / math.sqrt(len(_UNEXPLAINED))
        # Where values repeat, the smallest gap is the last digit, and few stairs can fit too well.
        gaps = np.diff(np.sort(changes, axis=0), axis=0)
        digit = np.where(gaps > 0, gaps, gaps.max(axis=0)).min(axis=0) * (gaps == 0).any(axis=0)
        rounding = np.maximum(digit / math.sqrt(12), np.spacing(np.abs(self._runs.centre)) / 2)
        return np.maximum(scatter, rounding), gaps.sum(axis=0)

    @cached_property
    def _far_probe(self) -> tuple[Floats, Floats]:
        return self._probe(_FAR)

    def _steps(self, coordinates: Indices, order: int) -> Floats:
        """As wide as the noise asks for, then halved wherever the responses bend too fast.

        They are the room over powers of two, so that orders and halvings share their points.
        """
        reach = 2 * np.where(self._one_sided, order + 1, (order + 1) // 2)
        # Noise over h^order meets h^4. Higher orders start wider, since steps only ever shrink.
        wanted = (64 ** (order - 1) * self._relative_noise) ** (1 / (order + 4))
        steps = self._room * 2 ** np.minimum(np.ceil(np.log2(wanted)), np.floor(-np.log2(reach)))
        for _ in range(_MOST_HALVINGS):
            pure = np.repeat(coordinates[:, None], order, axis=1)
            found = self._differences(pure, steps)
            self._look_further_if_lost(found, pure)
            size = np.maximum(self.size(), self._terms(found.values, pure).max(axis=0))
            size[self.flat] = np.inf
            truncation = (self._terms(found.truncation, pure) / size).max(axis=1)
            noise = (self._terms(found.noise, pure) / size).max(axis=1)
            # Extrapolation roughly squares the truncation error; halving magnifies the noise.
            wide = truncation * np.minimum(truncation, 1) > 2**order * noise
            if self._steps_over_a_feature(coordinates, steps):
                wide |= (steps / self._room)[coordinates] > _NEAR
            coordinates = coordinates[wide]
            if not len(coordinates):
                break
            steps[coordinates] /= 2
        return steps

    def _steps_over_a_feature(self, coordinates: Indices, steps: Floats) -> bool:
        """Whether the slopes at these steps contradict the slope seen along the short line.

        Steps of h and 2h agree with each other if both span a whole period, or miss a narrow peak.
        """
        found = self._differences(coordinates[:, None], steps)
        self._slopes[coordinates], self._slope_errors[coordinates] = found.values, found.error
        seen = _FIRST_SLOPE @ self._along_line(_NEAR) / _NEAR
        doubt = _NOISE_DEVIATIONS * np.linalg.norm(_FIRST_SLOPE) * self.noise / _NEAR
        doubt += np.abs(self._direction) @ self._slope_errors
        missed = np.abs(self._direction @ self._slopes - seen)
        return bool((~self.flat & (missed > _CONTRADICTION * doubt)).any())

    def _lost(self, found: Differences, indices: Indices) -> Mask:
        """The responses whose errors are neither small beside their derivatives nor negligible."""
        error, largest = (self._terms(d, indices).max(axis=0) for d in (found.error, found.values))
        allowed = np.maximum(_NO_DIGIT * largest, _NEGLIGIBLE[indices.shape[1]] * self.size())
        return ~self.flat & (error > allowed)

    def _look_further_if_lost(self, found: Differences, indices: Indices) -> None:
        """At a stationary point, only distant runs show a response's size."""
        if self._lost(found, indices).any():
            _ = self._far_probe

    def _terms(self, derivatives: Floats, indices: Indices) -> Floats:
        """What each adds to the Taylor series over the scales."""
        weights = self._scale[indices].prod(axis=1) / repeat_factorials(indices)
        return np.abs(derivatives) * weights[:, None]

    def _differences(self, indices: Indices, steps: Floats) -> Differences:
        columns: dict[Move, int] = {}
        levels = [self._weights(indices, level * steps, columns) for level in (1, 2)]
        fine, coarse = (
            scipy.sparse.csr_array(level, shape=(len(indices), len(columns))) for level in levels
        )
        changes = self._runs.changes(list(columns))
        correction = (fine - coarse / 2 ** indices.shape[1]) / 3
        weights = fine + correction
        gain = _NOISE_DEVIATIONS * np.sqrt(weights.power(2).sum(axis=1))
        volume = steps[indices].prod(axis=1, keepdims=True)
        return Differences(
            weights @ changes / volume,
            np.abs(correction @ changes / volume),
            np.outer(gain, self.noise) / np.abs(volume),
        )

    def _weights(
        self, indices: Indices, steps: Floats, columns: dict[Move, int]
    ) -> tuple[list[float], list[int], list[int]]:
        """The stencil of each derivative as a CSR row. New moves are added to `columns`."""
        widths, sided = steps.tolist(), self._one_sided.tolist()
        weights, places, starts = [], [], [0]
        for row in indices.tolist():
            factors = [
                [(i, offset * widths[i], weight) for offset, weight in _stencil(count, sided[i])]
                for i, count in Counter(row).items()
            ]
            for point in itertools.product(*factors):
                move = tuple((i, offset) for i, offset, _ in point if offset)
                places.append(columns.setdefault(move, len(columns)))
                weights.append(math.prod(weight for _, _, weight in point))
            starts.append(len(places))
        return weights, places, starts


@cache
def _stencil(order: int, one_sided: bool) -> list[tuple[int, float]]:
    """Offsets in steps and their weights, for a derivative with an error of order h^2."""
    half = (order + 1) // 2
    offsets = range(order + 2) if one_sided else range(-half, half + 1)
    powers = np.vander(offsets, increasing=True).T
    exact = np.linalg.solve(powers, math.factorial(order) * np.eye(len(offsets))[order])
    weights = np.round(2 * exact) / 2  # They are all halves.
    return [(i, weight) for i, weight in zip(offsets, weights.tolist(), strict=True) if weight]
