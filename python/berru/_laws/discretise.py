"""Points and weights that stand in for a `scipy.stats` law, out to its far tails."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Floats

Rule = tuple[Floats, Floats]
Integrand = Callable[[Floats], Rule]
"""From a variable of integration to the law's variable and the density in the former."""

_TOLERANCE = 1e-13
# A moment counts as infinite if the farthest stretch of a tail still holds this share of it.
_UNSETTLED = 1e-9
_MOST_PANELS = 4096
_MOST_POINTS = 1 << 23
# Beyond this probability an unbounded tail is integrated in x, where quantiles are unreliable.
_TAIL = 1e-3


def discretise(law: Any, power: int) -> Rule | None:
    """A rule that gives the moments up to an even `power`, or None if that one does not settle."""
    with np.errstate(all="ignore"):
        return _discrete(law, power) if hasattr(law.dist, "pmf") else _continuous(law, power)


def _continuous(law: Any, power: int) -> Rule | None:
    low, centre, high = law.ppf([0.25, 0.5, 0.75])

    def importance(points: Floats, weights: Floats) -> Floats:
        growth = 1 + ((points - centre) / (high - low)) ** power
        return np.where(weights > 0, weights * growth, 0)

    rules, farthest = [], 0.0
    for end, quantile in zip(law.support(), (law.ppf, law.isf), strict=True):
        if np.isfinite(end):
            edges = np.append(0, np.geomspace(1e-15, 0.5, 26))
        else:
            edges = np.geomspace(_TAIL, 0.5, 8)
            start = quantile(_TAIL)
            tail = _tail(law, start, start - centre)
            octaves = np.append(0, 2.0 ** np.arange(-4, 200))
            shares = importance(*_gauss(tail, octaves[:-1], octaves[1:])).sum(axis=1)
            if len(reached := np.flatnonzero(shares)):
                farthest += shares[reached[-1]]
                rules.append(_refined(tail, octaves[: reached[-1] + 2], importance))
        rules.append(_refined(_body(quantile), edges, importance))

    points, weights = map(np.concatenate, zip(*rules, strict=True))
    total = importance(points, weights).sum()
    settled = np.isfinite(total) and farthest <= _UNSETTLED * total
    if not (settled and abs(weights.sum() - 1) < 1e-6):
        return None
    return points[weights > 0], weights[weights > 0]


def _body(quantile: Callable[[Floats], Floats]) -> Integrand:
    return lambda probability: (quantile(probability), np.ones_like(probability))


def _tail(law: Any, start: float, step: float) -> Integrand:
    def integrand(distance: Floats) -> Rule:
        points = start + step * distance
        # Far out, formulas for a density that has vanished often give NaN or subnormal noise.
        density = np.nan_to_num(law.pdf(points), posinf=0)
        return points, abs(step) * np.where(density > 1e-280, density, 0)

    return integrand


def _gauss(integrand: Integrand, lows: Floats, highs: Floats) -> Rule:
    nodes, weights = np.polynomial.legendre.leggauss(16)
    halves = ((highs - lows) / 2)[:, None]
    points, density = integrand(lows[:, None] + halves * (nodes + 1))
    return points, density * halves * weights


def _refined(
    integrand: Integrand, edges: Floats, importance: Callable[[Floats, Floats], Floats]
) -> Rule:
    """Halves the panels until halving changes neither their mass nor their highest moment."""

    def sums(points: Floats, weights: Floats) -> Floats:
        return np.stack([weights.sum(axis=1), importance(points, weights).sum(axis=1)])

    lows, highs = edges[:-1], edges[1:]
    coarse = sums(*_gauss(integrand, lows, highs))
    allowed = _TOLERANCE * np.maximum(coarse.sum(axis=1, keepdims=True), 0.1)
    done = []
    while len(lows):
        middles = (lows + highs) / 2
        lows, highs = np.append(lows, middles), np.append(middles, highs)
        points, weights = _gauss(integrand, lows, highs)
        fine = sums(points, weights)
        change = np.abs(np.add(*np.split(fine, 2, axis=1)) - coarse)
        # Past the limit, what still changes is noise in the law's own functions.
        again = np.tile((change > allowed).any(axis=0), 2) & (len(lows) < _MOST_PANELS)
        again &= highs - lows > 1e-15 * highs
        done.append((points[~again].ravel(), weights[~again].ravel()))
        lows, highs, coarse = lows[again], highs[again], fine[:, again]
    points, weights = map(np.concatenate, zip(*done, strict=True))
    return points, weights


def _discrete(law: Any, power: int) -> Rule | None:
    if hasattr(law.dist, "xk"):
        return np.asarray(law.dist.xk, float), np.asarray(law.dist.pk, float)
    (first, last), centre = law.support(), law.median()
    reach = 64
    while reach <= _MOST_POINTS:
        points = np.arange(max(first, centre - reach), min(last, centre + reach) + 1.0)
        weights = law.pmf(points)
        distance = np.abs(points - centre)
        shares = weights * (1 + distance**power)
        whole = centre - reach <= first and last <= centre + reach
        settled = shares[distance > reach / 2].sum() <= 1e-3 * _UNSETTLED * shares.sum()
        if whole or (settled and weights.sum() > 1 - 1e-6):
            return points[weights > 0], weights[weights > 0]
        reach *= 4
    return None
