"""What makes a matrix a covariance, and the nearest one that is. All of it is free of units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays import Floats
from .._dense import gram, squared_norms, symmetric_eigen
from .._errors import InputError
from .._names import Key, listing

# Both are in correlation space. Published matrices are rounded to a few digits.
ASYMMETRY = 1e-6
LOWEST_EIGENVALUE = -1e-3

_ADVICE = "berru.repair_covariance(matrix) gives a valid matrix with the same variances."


def correlations(matrix: Floats) -> tuple[Floats, Floats]:
    """The correlation matrix and the standard deviations. A constant is correlated with nothing."""
    std = np.sqrt(np.diagonal(matrix).clip(0))
    scale = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
    correlation = matrix * scale
    correlation *= scale[:, None]
    np.fill_diagonal(correlation, 1)
    return correlation, std


class Spectrum(NamedTuple):
    """A covariance as its variances, and the eigenvalues and eigenvectors of its correlations."""

    variances: Floats
    values: Floats
    vectors: Floats

    @classmethod
    def of(cls, matrix: Floats, *, largest_correlation: float = 2) -> "Spectrum":
        correlation = correlations(matrix)[0].clip(-largest_correlation, largest_correlation)
        return cls(np.diagonal(matrix).clip(0), *symmetric_eigen((correlation + correlation.T) / 2))

    def clipped(self) -> Floats:
        """The covariance without the negative eigenvalues, rescaled to the same variances."""
        positive = self.values > 0
        root = self.vectors[:, positive] * np.sqrt(self.values[positive])
        matrix = gram(root * np.sqrt(self.variances / squared_norms(root))[:, None])
        np.fill_diagonal(matrix, self.variances)
        return matrix


def require_symmetric_with_variances(matrix: Floats, argument: str, labels: Sequence[Key]) -> None:
    variances = np.diagonal(matrix)
    if variances.min() < 0:
        i = int(variances.argmin())
        raise InputError(
            f"{_at(argument, labels, i, i)} is {variances[i]:.6g}; a variance cannot be negative."
        )
    std = np.sqrt(variances)
    excess = np.abs(matrix - matrix.T) - ASYMMETRY * std * std[:, None]
    if excess.max() > 0:
        i, j = _largest(excess)
        raise InputError(
            f"{argument} is not symmetric: {_at(argument, labels, i, j)} is {matrix[i, j]:.9g} "
            f"but {_at(argument, labels, j, i)} is {matrix[j, i]:.9g}."
        )


def require_valid_to_rounding(
    matrix: Floats, spectrum: Spectrum, argument: str, labels: Sequence[Key]
) -> None:
    require_symmetric_with_variances(matrix, argument, labels)
    correlation, std = correlations(matrix)
    if (beside_zero := np.abs(matrix) * (std == 0)[:, None]).any():
        i, j = _largest(beside_zero)
        raise InputError(
            f"{_at(argument, labels, i, j)} is {matrix[i, j]:.6g}, but the variance of "
            f"{labels[i]!r} is 0. {_ADVICE}"
        )
    i, j = _largest(np.abs(correlation))
    if abs(correlation[i, j]) > 1 - LOWEST_EIGENVALUE:
        raise InputError(
            f"{_at(argument, labels, i, j)} is a correlation of {correlation[i, j]:.6g}, "
            f"outside [-1, 1]. {_ADVICE}"
        )
    if (lowest := spectrum.values[0]) < LOWEST_EIGENVALUE:
        weights = np.abs(spectrum.vectors[:, 0])
        involved = [labels[k] for k in np.argsort(-weights) if weights[k] > 0.3 * weights.max()]
        raise InputError(
            f"{argument} is not positive semidefinite: the correlations of {listing(involved)} "
            f"contradict each other (an eigenvalue of {lowest:.3g}; rounding explains down to "
            f"{LOWEST_EIGENVALUE:g}). {_ADVICE}"
        )


def _largest(matrix: Floats) -> tuple[int, int]:
    return divmod(int(matrix.argmax()), len(matrix))


def _at(argument: str, labels: Sequence[Key], i: int, j: int) -> str:
    return f"{argument}[{labels[i]!r}, {labels[j]!r}]"
