"""The update for far more measurements than parameters, without forming C_d.

The deviations are d + G u + noise, with few latent variables u and noise in small blocks, whose
root is R. Whitening gives b + B u with b = R^-1 d and B = R^-1 G. The posterior of u then solves
the least-squares problem |b + B u|^2 + |u|^2, through an orthonormal basis of the rows of [B', I].
"""

from typing import Any

import numpy as np

from .._arrays import Floats, empty
from .._covariance import (
    Blocks,
    Composite,
    Conditioned,
    Covariance,
    Factor,
    as_blocks,
    from_computed,
    independent_sum,
)
from .._covariance.base import with_width
from .._dense import product, squared_norms
from .._estimate import Estimate
from .._names import Axis
from .in_measurements import condition_in_measurements
from .observations import Observations, Update
from .whitening import DependentRowsError, whiten

_FEWEST_MEASUREMENTS = 128


def suits_parameter_space(
    parameters: Estimate, responses: Estimate, observations: Observations
) -> bool:
    count, noise = len(observations.rows), observations.noise
    if count < _FEWEST_MEASUREMENTS or not isinstance(noise, Blocks):
        return False
    factors, others = _terms(responses._covariance)
    width = sum(factor.width for factor in factors)
    if count <= 2 * width or parameters._covariance.width > width or len(others) > 1:
        return False
    # Model error joins the noise through sparse algebra, which only pays for small blocks.
    return not others or (
        isinstance(others[0], Blocks)
        and len(others[0].matrices) + len(noise.matrices) < count * count / 32
        and np.bincount(observations.rows).max() < count / 32
    )


def condition_in_parameters(
    parameters: Estimate, responses: Estimate, observations: Observations, magnitudes: Floats | None
) -> Update:
    factors, others = _terms(responses._covariance)
    root = _joined(factors, len(responses))
    slopes = Factor(root).root_rows(observations.rows)
    if observations.shared is not None:
        slopes = slopes - with_width(observations.shared, root.shape[1])
    deviations = responses._mean[observations.rows] - observations.values

    noise = as_blocks(observations.noise)
    if others:
        error = as_blocks(others[0]).sparse()
        noise = from_computed(error[observations.rows][:, observations.rows] + noise.sparse())
    latent = _latent_update(slopes, deviations, noise, magnitudes)
    shift = latent.parameters._mean[None]
    spread = latent.parameters._covariance.root_rows(np.arange(root.shape[1]))

    mean, terms = responses._mean + product(shift, root.T)[0], []
    if others:
        # Once u is known so is the total noise, and the model error takes its share of that.
        share = error[:, observations.rows] @ noise.inverse.sparse()
        mean -= share @ (deviations + product(shift, slopes.T)[0])
        root = root - share @ slopes
        terms.append(_unexplained(error, share, observations))

    prior = parameters._covariance
    return latent._replace(
        parameters=parameters._with(
            Factor(prior.root_times(spread[: prior.width].T).T),
            parameters._mean + prior.root_times(shift[:, : prior.width])[0],
        ),
        responses=responses._with(independent_sum([Factor(product(root, spread)), *terms]), mean),
    )


def _latent_update(
    slopes: Floats, deviations: Floats, noise: Blocks, magnitudes: Floats | None
) -> Update:
    """The update whose parameters are u."""
    width = slopes.shape[1]
    whitened = noise.inverse.times_root(slopes.T)
    identity = Blocks.from_deviations(np.ones(width))
    whitening = whiten(independent_sum([Factor(whitened), identity]))
    target = noise.inverse.times_root(deviations[None])
    # What [B', I] cannot explain of [b, 0] is [b + B u, u] at the best u.
    residual = whitening.basis.remove_from(target)
    latent = Estimate._of(
        residual[0, noise.width :], Factor(whitening.matrix.T), Axis(width, None, "")
    )
    precision: Covariance = Conditioned(noise.inverse, whitening.basis)
    log_determinant = noise.log_determinant + whitening.log_determinant
    update = Update(latent, latent, float(np.square(residual).sum()), log_determinant, precision)
    if noise.width == noise.size:
        return update

    # A measurement whose noise the others determine leaves an exact equation for u, once its share
    # of theirs is subtracted. More such equations than unknowns are bound to be dependent.
    exact = noise.dependent[: width + 1]
    shares = noise.root_rows(exact)
    equations = slopes[exact] - product(shares, whitened.T)
    offsets = deviations[exact] - product(target, shares.T)[0]
    root = product(equations, whitening.matrix.T)
    computed = offsets + product(latent._mean[None], equations.T)[0]
    gross = np.sqrt(squared_norms(product(np.abs(slopes[exact]), np.abs(whitening.matrix.T))))
    count = len(exact)
    try:
        second = condition_in_measurements(
            latent,
            Estimate._of(computed, Factor(root), Axis(count, None, "")),
            Observations(
                np.arange(count), np.zeros(count), Blocks.from_deviations(np.zeros(count))
            ),
            gross if magnitudes is None else gross + magnitudes[exact],
        )
    except DependentRowsError as error:
        blocks = noise.layout.block_of
        raise DependentRowsError(
            np.flatnonzero(np.isin(blocks, blocks[exact[error.rows]]))
        ) from None

    # The exact equations' deviations as a linear map of d, which gives their term of C_d^-1.
    linear_map = -noise.inverse.root_times(
        shares + product(root, whitening.basis.rows[:, : noise.width])
    )
    linear_map[np.arange(count), exact] += 1
    exact_precision = Factor(second.precision.times_root(linear_map.T))
    return second._replace(
        chi2=update.chi2 + second.chi2,
        log_determinant=log_determinant + second.log_determinant,
        precision=independent_sum([precision, exact_precision]),
        whitened=None,
    )


def _unexplained(error: Any, share: Any, observations: Observations) -> Blocks:
    """The model error's covariance given the total noise, in Joseph's form, which cannot cancel."""
    from scipy.sparse import eye_array

    identity = eye_array(error.shape[0], format="csr")
    rest = identity - share @ identity[observations.rows]
    matrix = rest @ error @ rest.T + share @ as_blocks(observations.noise).sparse() @ share.T
    return from_computed((matrix + matrix.T) / 2)


def _terms(covariance: Covariance) -> tuple[list[Factor], list[Covariance]]:
    """A sum's leading factors, and its other terms."""
    terms = [covariance]
    if isinstance(covariance, Composite) and all(part.rows is None for part in covariance.parts):
        terms = [part.covariance for part in covariance.parts]
    factors: list[Factor] = []
    while terms and isinstance(first := terms[0], Factor):
        factors.append(first)
        del terms[0]
    return factors, terms


def _joined(factors: list[Factor], size: int) -> Floats:
    if len(factors) == 1:
        return factors[0].root
    return np.hstack([empty(size, 0), *(factor.root for factor in factors)])
