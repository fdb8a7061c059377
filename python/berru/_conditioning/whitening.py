"""Cholesky factorisation of C = G G' that keeps the accuracy of G, however ill-conditioned C is."""

import sys
from typing import NamedTuple

import numpy as np

from .. import _core
from .._arrays import Floats, Indices, empty
from .._covariance import Basis, Covariance
from .._dense import gram, product, squared_norms
from .._errors import InputError

# Past this, forming C has cost digits that a further pass over G recovers.
_AMPLIFICATION = 1e5
_MOST_PASSES = 24
_ROUNDING = 4 * sys.float_info.epsilon


class DependentRowsError(Exception):
    def __init__(self, rows: Indices) -> None:
        self.rows = rows


class Whitening(NamedTuple):
    matrix: Floats
    """X: the inverse of the Cholesky factor of C, so lower triangular."""
    basis: Basis
    """X G, whose rows are orthonormal."""

    @property
    def log_determinant(self) -> float:
        return -2 * float(np.log(np.diagonal(self.matrix)).sum())


def whiten(covariance: Covariance, magnitudes: Floats | None = None) -> Whitening:
    """Factors C, and then for as long as it is ill-conditioned the Gram matrix of X G.

    That is a QR factorisation of G' (shifted Cholesky QR) at the speed of matrix products, and
    one pass is the usual case. `magnitudes` is given where C may be singular: it holds the size
    of the numbers that formed each row of G, beside which a tiny pivot is a zero.
    """
    matrix = covariance.dense()
    if not _core.all_finite(matrix):
        raise InputError("The variances of the responses overflow float64; change their units.")
    std = np.sqrt(np.diagonal(matrix))
    if not std.all():
        raise DependentRowsError(np.flatnonzero(std == 0))

    step, amplification = _inverse_cholesky(matrix)
    whitener, rows = step, covariance.times_root(step)
    # A posterior's matrix comes from a subtraction, so it can have fewer digits than its root.
    amplification = max(amplification, np.abs(squared_norms(rows) - 1).max(initial=0) / _ROUNDING)
    for _ in range(_MOST_PASSES):
        if magnitudes is not None:
            _require_independent(whitener, np.maximum(std, magnitudes), 1e-13)
        if amplification <= _AMPLIFICATION:
            rounding = _ROUNDING * amplification
            return Whitening(whitener, Basis(rows, rounding, magnitudes is not None))
        if not np.diagonal(matrix := gram(rows)).all():
            break
        step, amplification = _inverse_cholesky(matrix)
        whitener, rows = product(step, whitener), product(step, rows)
    raise DependentRowsError(_involved(whitener, std, int(np.diagonal(matrix).argmin())))


def _inverse_cholesky(matrix: Floats) -> tuple[Floats, float]:
    upper = empty(*matrix.shape)
    return upper.T, _core.inverse_cholesky(matrix, upper)


def _require_independent(whitener: Floats, magnitudes: Floats, tolerance: float) -> None:
    # Row i of X combines rows of G into a unit vector. If it takes huge multiples, they cancel.
    cancellation = np.abs(whitener * magnitudes).max(axis=1, initial=0)
    if len(dependent := np.flatnonzero(cancellation * tolerance > 1)):
        raise DependentRowsError(_involved(whitener, magnitudes, dependent[0]))


def _involved(whitener: Floats, magnitudes: Floats, row: int) -> Indices:
    weights = np.abs(whitener[row] * magnitudes)
    return np.flatnonzero(weights > 1e-4 * weights.max())
