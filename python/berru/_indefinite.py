"""A truncated series whose joint covariance of parameters and responses is not valid.

There are then no shared latent variables, but each of the two can still have a valid update.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from ._arrays import Floats, Indices
from ._conditioning import Observations, Update, condition
from ._covariance import Covariance, from_difference
from ._dense import product
from ._errors import InputError
from ._estimate import Estimate
from ._names import Axis, listing
from ._prediction import NO_PARAMETERS


class IndefiniteSeries:
    def __init__(
        self,
        parameters: Estimate,
        linear: Covariance,
        remainder: Floats,
        errors: Sequence[Covariance],
        axis: Axis,
    ) -> None:
        self._parameters, self._linear, self._axis = parameters, linear, axis
        self._remainder = sum((error.dense() for error in errors), remainder)
        matrix = linear.dense() + self._remainder
        if len(negative := np.flatnonzero(np.diagonal(matrix) < 0)):
            self.refuse(listing(axis.labels(negative)))
        self.covariance = self._valid(matrix, linear.diagonal, "a combination of the responses")

    def condition(self, responses: Estimate, observations: Observations) -> Update:
        # To the parameters, the remainder is noise that the measurements' own must make up for.
        rows = observations.rows
        noise = self._remainder[np.ix_(rows, rows)] + observations.noise.dense()
        scale = self._linear.diagonal[rows] + observations.noise.diagonal
        noisier = observations._replace(
            noise=self._valid(noise, scale, "the calibrated parameters")
        )
        parameters = condition(self._parameters, responses._with(self._linear), noisier).parameters
        return condition(NO_PARAMETERS, responses, observations)._replace(parameters=parameters)

    def cross_cov_after(
        self, before: Floats, rows: Indices, observations: Observations, precision: Covariance
    ) -> Floats:
        """C_ar - C_ao C_d^-1 C_or for some responses, from the whole of C_ar."""
        gain = precision.apply(self.covariance.rows(rows)[:, observations.rows])
        return before[:, rows] - product(before[:, observations.rows], gain.T)

    def refuse(self, what: str) -> NoReturn:
        raise InputError(
            f'truncation="sigma4" gives a negative variance for {what}: the prior is too wide for '
            'that series. Use truncation="polynomial", which is always valid, with an Estimate '
            "or scipy.stats laws as the prior."
        )

    def _valid(self, matrix: Floats, variances: Floats, what: str) -> Covariance:
        return from_difference(matrix, variances) or self.refuse(what)
