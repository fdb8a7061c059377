"""Derivatives in the logarithms of positive parameters.

About a point a, the variable is a (1 + log(p / a)). It agrees with p to first order, so the
posterior's mean and covariance serve for both, and its derivatives of p are a^(1 - k).
"""

from collections.abc import Iterator

import numpy as np

from .._arrays import Floats, Mask, zeros
from .._tensor import Polynomial, Tensor, packed_indices
from .._tensor.packed import Packed


def in_logarithms(polynomial: Polynomial, at: Floats, positive: Mask, order: int) -> Polynomial:
    """The same function to `order`, by Faa di Bruno's formula."""
    if order == 1 or not positive.any():
        return polynomial
    support = np.union1d(polynomial.nonlinear_parameters(), np.flatnonzero(positive))
    inverse = np.divide(1, at, out=np.zeros(len(at)), where=positive)
    higher: dict[int, Tensor] = {}
    for k in range(2, order + 1):
        indices = support[packed_indices(len(support), k)]
        values = zeros(len(polynomial.value), len(indices))
        for blocks in _partitions(k):
            weights = np.ones(len(indices))
            for first, *others in blocks:
                for other in others:
                    weights *= inverse[indices[:, first]] * (indices[:, first] == indices[:, other])
            used = np.flatnonzero(weights)
            lower = indices[used][:, [block[0] for block in blocks]]
            if len(blocks) == 1:
                values[:, used] += weights[used] * polynomial.gradient[:, lower[:, 0]]
            elif (tensor := polynomial.higher.get(len(blocks))) is not None:
                values[:, used] += weights[used] * tensor.at(lower)
        higher[k] = Packed(values, k, support)
    return polynomial._replace(higher=higher)


def _partitions(count: int) -> Iterator[list[list[int]]]:
    """Those of range(count), with the blocks in the order of their first items."""
    if not count:
        yield []
        return
    for blocks in _partitions(count - 1):
        yield [*blocks, [count - 1]]
        for chosen in blocks:
            yield [[*block, count - 1] if block is chosen else block for block in blocks]
