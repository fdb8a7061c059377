"""Third and fourth cumulants of a polynomial in independent variables, by integration."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._arrays import Floats
from .._laws import Recurrence
from .prior import Shape

_MOST_GAUSS_POINTS = 600_000
_REPLICATES, _SOBOL_POINTS = 16, 4096
# Sobol points are no better than random ones in dimensions beyond these.
_SOBOL_DIMENSIONS = 1024
_VALUES_AT_ONCE = 1 << 22


class Dimension(NamedTuple):
    recurrence: Recurrence
    """To twice the polynomial's order, so that its Gauss rule is exact for the fourth power."""
    quantiles: Callable[[Floats], Floats]


def integrated_shape(
    centred: Callable[[Floats], Floats], responses: int, dimensions: Sequence[Dimension]
) -> Shape:
    """`centred` maps points (count, dimensions) to values (responses, count) whose mean is zero.

    A tensor Gauss rule is exact, and is used where it is small. Otherwise independent
    scramblings of a Sobol sequence, with a fixed seed, give an estimate and its standard error.
    """
    step = 2 ** int(math.log2(max(1, _VALUES_AT_ONCE // max(responses, len(dimensions)))))

    def cumulants(batches: Iterator[tuple[Floats, Floats]]) -> Floats:
        moments = np.zeros((3, responses))
        for points, weights in batches:
            values = centred(points)
            power = values * weights
            for moment in moments:
                power *= values
                moment += power.sum(axis=1)
        return np.stack([moments[1], moments[2] - 3 * moments[0] ** 2])

    if math.prod(len(d.recurrence.a) + 1 for d in dimensions) <= _MOST_GAUSS_POINTS:
        return Shape(cumulants(_gauss_batches(dimensions, step)), np.zeros((2, responses)))
    rng = np.random.default_rng(0)
    runs = np.array([cumulants(_sobol_batches(dimensions, step, rng)) for _ in range(_REPLICATES)])
    return Shape(runs.mean(axis=0), runs.std(axis=0, ddof=1) / math.sqrt(_REPLICATES))


def _gauss_batches(dimensions: Sequence[Dimension], step: int) -> Iterator[tuple[Floats, Floats]]:
    rules = [dimension.recurrence.gauss_rule() for dimension in dimensions]
    total = math.prod(len(nodes) for nodes, _ in rules)
    for first in range(0, total, step):
        numbers = np.arange(first, min(total, first + step))
        points, weights = np.empty((len(numbers), len(rules))), np.ones(len(numbers))
        for column, (nodes, node_weights) in enumerate(rules):
            numbers, digit = np.divmod(numbers, len(nodes))
            points[:, column] = nodes[digit]
            weights *= node_weights[digit]
        yield points, weights


def _sobol_batches(
    dimensions: Sequence[Dimension], step: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    from scipy.stats import qmc

    sobol = qmc.Sobol(min(len(dimensions), _SOBOL_DIMENSIONS), seed=rng)
    count = min(step, _SOBOL_POINTS)
    for _ in range(_SOBOL_POINTS // count):
        # The centres of the sequence's cells, so that no probability is 0.
        leading = sobol.random(count).T + 2.0**-31
        uniform = [*leading, *rng.random((len(dimensions) - len(leading), count))]
        points = np.array([d.quantiles(u) for d, u in zip(dimensions, uniform, strict=True)])
        yield points.T, np.full(count, 1 / _SOBOL_POINTS)
