"""What goes into an update, and what comes out."""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Indices
from .._covariance import Composite, Covariance, Factor, Part, select, side_by_side
from .._covariance.base import with_width
from .._dense import squared_norms
from .._estimate import Estimate


class Observations(NamedTuple):
    """Measurement i is of response `rows[i]`.

    Its error is `shared[i]` times the parameters' latent variables, plus `noise`, which is
    independent of everything computed.
    """

    rows: Indices
    values: Floats
    noise: Covariance
    shared: Floats | None = None

    @property
    def variances(self) -> Floats:
        return self.noise.diagonal + (0 if self.shared is None else squared_norms(self.shared))

    def take(self, indices: Indices) -> "Observations":
        shared = None if self.shared is None else self.shared[indices]
        return Observations(
            self.rows[indices], self.values[indices], select(self.noise, indices), shared
        )

    def followed_by(self, later: "Observations") -> "Observations":
        """`later` must be independent of these and of the parameters."""
        return Observations(
            np.append(self.rows, later.rows),
            np.append(self.values, later.values),
            side_by_side([self.noise, later.noise], independent=True),
            None if self.shared is None else np.pad(self.shared, [(0, len(later.rows)), (0, 0)]),
        )

    def deviations(self, responses: Estimate) -> tuple[Floats, Composite]:
        """d and C_d. The latent variables of the noise follow those of the responses."""
        computed = responses._covariance.submatrix(self.rows)
        parts = list(computed.parts) if isinstance(computed, Composite) else [Part(computed)]
        if self.shared is not None:
            linear = parts[0].covariance
            root = linear.root_rows(np.arange(linear.size)) - with_width(self.shared, linear.width)
            parts[0] = Part(Factor(root))
        parts.append(Part(self.noise, None, computed.width, -1.0))
        covariance = Composite(len(self.rows), computed.width + self.noise.width, parts)
        return responses._mean[self.rows] - self.values, covariance


class Update(NamedTuple):
    parameters: Estimate
    responses: Estimate
    chi2: float
    log_determinant: float
    """That of C_d."""
    precision: Covariance
    """C_d^-1."""
    whitened: Floats | None = None
    """L^-1 d for the Cholesky factor L of C_d, if that was formed."""
