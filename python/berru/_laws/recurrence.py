"""Orthonormal polynomials, held as their three-term recurrence."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Floats


class Recurrence(NamedTuple):
    """x p_k = b[k] p_(k+1) + a[k] p_k + b[k-1] p_(k-1), from p_0 = 1 up to degree `len(a)`.

    `a[0]` and `b[0]` are the law's mean and standard deviation. Degree d needs moments to order
    2 d. A law on d points has `b[k] = 0` from k = d - 1 on.
    """

    a: Floats
    b: Floats

    @classmethod
    def of_points(cls, points: Floats, weights: Floats, degree: int) -> "Recurrence":
        """By the Stieltjes procedure, the stable form of Gram-Schmidt."""
        a, b = np.zeros(degree), np.zeros(degree)
        basis = [np.sqrt(weights / weights.sum())]
        a[:] = centre = (basis[0] ** 2 * points).sum()
        for k in range(min(degree, int(np.count_nonzero(weights)) - 1)):
            following = (points - centre) * basis[k]
            a[k] += (following * basis[k]).sum()
            for earlier in 2 * basis:
                following -= (following * earlier).sum() * earlier
            b[k] = math.sqrt((following**2).sum())
            basis.append(following / b[k])
        if len(basis) <= degree:
            a[len(basis) - 1] = (points * basis[-1] ** 2).sum()
        return cls(a, b)

    def standardised(self) -> "Recurrence":
        """That of (x - mean) / std."""
        scale = self.b[0] or 1.0
        return Recurrence((self.a - self.a[0]) / scale, self.b / scale)

    def gauss_rule(self) -> tuple[Floats, Floats]:
        """Points and weights that integrate polynomials up to twice the degree exactly."""
        b = self.b[self.b > 0]
        # The last diagonal entry only affects the next moment, which may not exist.
        a = np.append(self.a, self.a[-1])[: len(b) + 1]
        points = np.linalg.eigvalsh(np.diag(a) + np.diag(b, -1))
        # Christoffel's sum keeps tiny weights accurate, as the eigenvectors would not.
        values = [np.zeros_like(points), np.ones_like(points)]
        for k in range(len(b)):
            values.append(((points - a[k]) * values[-1] - b[k - 1] * values[-2]) / b[k])
        return points, 1 / np.square(values).sum(axis=0)
