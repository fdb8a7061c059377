"""Repair of matrices that are not valid covariances."""

from typing import Any

import numpy as np

from ._covariance.factoring import failed_blocks, split
from ._covariance.validity import Spectrum, require_symmetric_with_variances
from ._inputs import is_sparse, square_matrix


def repair_covariance(matrix: Any) -> Any:
    """A valid covariance with the variances of `matrix`, which may be dense or sparse.

    Each independent block that is not positive semidefinite is repaired in correlation space: its
    correlations are clipped to [-1, 1], its negative eigenvalues are set to 0, and it is rescaled
    to a unit diagonal. Covariances beside a zero variance become 0. Other blocks are unchanged.
    An asymmetric matrix or a negative variance is refused, since neither has an evident meaning.
    """
    given = square_matrix(matrix, "matrix")
    layout, values = split(given)
    for block in failed_blocks(layout, values):
        square = layout.square(values, block)
        require_symmetric_with_variances(square, "matrix", layout.members_of(block).tolist())
        square[:] = Spectrum.of(square, largest_correlation=1).clipped()
    if is_sparse(given):
        return type(given)((values, layout.coordinates()), shape=given.shape)
    repaired = np.zeros(given.shape)
    repaired[layout.coordinates()] = values
    return repaired
