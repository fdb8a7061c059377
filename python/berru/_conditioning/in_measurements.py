"""The update through a factor of C_d: the route for up to some thousands of measurements."""

import numpy as np

from .._arrays import Floats
from .._covariance import Basis, Composite, Conditioned, Factor, Part
from .._dense import product
from .._estimate import Estimate
from .observations import Observations, Update
from .whitening import whiten


def condition_in_measurements(
    parameters: Estimate,
    responses: Estimate,
    observations: Observations,
    magnitudes: Floats | None,
) -> Update:
    deviations, covariance = observations.deviations(responses)
    whitening = whiten(covariance, magnitudes)
    whitener, basis = whitening

    whitened = product(deviations[None], whitener.T)
    shift = product(-whitened, basis.rows)
    if basis.rounding > 1e-12:
        whitened += product(deviations + covariance.root_times(shift), whitener.T)
        shift = product(-whitened, basis.rows)

    return Update(
        _conditioned(parameters, basis, shift),
        _conditioned(_best_known(responses, observations, covariance), basis, shift),
        float(np.square(whitened).sum()),
        whitening.log_determinant,
        Factor(whitener.T),
        whitened[0],
    )


def _conditioned(before: Estimate, basis: Basis, shift: Floats) -> Estimate:
    covariance = before._covariance
    mean = before._mean + covariance.root_times(shift[:, : covariance.width])[0]
    return before._with(Conditioned.of(covariance, basis), mean)


def _best_known(responses: Estimate, observations: Observations, deviations: Composite) -> Estimate:
    """The responses, with each replaced by its measurement unless that is far less precise.

    After the update the two are one variable (Eqs. 118 and 120). The measurement's root is the
    cheaper one, and starting from a small variance leaves little to cancel.
    """
    computed, noise = responses._covariance, observations.noise
    # A posterior keeps its own form, in which any number of later updates stay one basis.
    if observations.shared is not None or isinstance(computed, Conditioned):
        return responses
    precise = np.flatnonzero(noise.diagonal < 100 * computed.diagonal[observations.rows])
    source = np.full(len(responses), -1)
    source[observations.rows[precise]] = precise
    kept, replaced = np.flatnonzero(source < 0), np.flatnonzero(source >= 0)

    mean = responses._mean.copy()
    mean[replaced] = observations.values[source[replaced]]
    parts = [Part(computed.submatrix(kept), kept)] if len(kept) else []
    if len(replaced):
        parts.append(Part(noise.submatrix(source[replaced]), replaced, computed.width))
    return responses._with(Composite(len(mean), deviations.width, parts), mean)
