"""Noise of unit variance that is partly white, and partly correlated as exp(-|t - t'| / time).

The correlated part is Markov. So the differences x - rho x_before, or B x, have a tridiagonal
covariance L D L', and K = D^(-1/2) L^-1 B whitens the noise in linear time.
"""

import numpy as np
from scipy.linalg.lapack import dpttrf, dtbtrs

from .._arrays import Floats, empty


class Correlation:
    """`intervals` lead from each value to the next, and are infinite between separate series."""

    def __init__(self, intervals: Floats, time: float, white_share: float) -> None:
        self.time, self.white_share = time, white_share
        self._decay = intervals / time
        self._rho = rho = np.exp(-self._decay)
        diagonal = np.append(1, 2 * white_share * rho**2 - np.expm1(-2 * self._decay))
        self._pivots, self._lower, _ = dpttrf(diagonal, -white_share * rho)

    @property
    def log_determinant(self) -> float:
        return float(np.log(self._pivots).sum())

    def whiten(self, columns: Floats) -> Floats:
        """`K @ columns`."""
        differences = np.array(columns, order="F")
        differences[1:] -= self._rho[:, None] * columns[:-1]
        return np.asarray(_solve(self._lower, differences, "N") / np.sqrt(self._pivots)[:, None])

    def weigh(self, white: Floats) -> tuple[Floats, Floats]:
        """`K' @ white`, and the diagonal of K'K."""
        rho, lower = self._rho, self._lower
        weighted = _solve(lower, white / np.sqrt(self._pivots)[:, None], "T")
        weighted[:-1] -= rho[:, None] * weighted[1:]
        # Takahashi's recurrence gives the diagonal of (L D L')^-1, and -lower times it lies beside.
        diagonal = _solve(-(lower**2), 1 / self._pivots[:, None], "T")[:, 0]
        diagonal[:-1] += rho * (rho + 2 * lower) * diagonal[1:]
        return weighted, diagonal

    def blocks(self) -> list[Floats]:
        """The dense matrix of each series."""
        decay, blocks = np.append(np.inf, self._decay), []
        for series in np.split(decay, np.flatnonzero(np.isinf(decay))[1:]):
            ages = np.append(0, np.cumsum(series[1:]))
            block = empty(len(ages), len(ages), what="The covariance of correlated noise")
            np.exp(-np.abs(ages[:, None] - ages), out=block)
            block *= 1 - self.white_share
            np.fill_diagonal(block, 1)
            blocks.append(block)
        return blocks


def _solve(lower: Floats, columns: Floats, transpose: str) -> Floats:
    """With the unit bidiagonal matrix that has this subdiagonal."""
    bands = np.ones((2, len(columns)), order="F")
    bands[1, :-1] = lower
    return np.asarray(dtbtrs(bands, columns, uplo="L", trans=transpose, diag="U")[0])
