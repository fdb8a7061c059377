"""BERRU-PM-2+ and the generalised linear least-squares adjustment."""

from typing import Any

from ._conditioning import Observations
from ._estimate import Estimate
from ._inputs import require_type
from ._measurements import correlated_with, observations_of
from ._moments import NormalPrior
from ._names import Keys
from ._posterior import Posterior
from ._propagation import AnyPrior, Propagation, Truncation, as_prior, propagate
from ._sensitivities import Sensitivities


def assimilate(
    sens: Sensitivities,
    prior: AnyPrior,
    measured: Estimate,
    *,
    observed: Keys | None = None,
    truncation: Truncation = None,
    model_error: Estimate | None = None,
) -> Posterior:
    """Best estimates from sensitivities up to order 4: BERRU-PM-2+ (Eqs. 118-125).

    `sens`, `prior`, `truncation` and `model_error` are as for `propagate`.

    Args:
        measured: Matched to the responses by name, or by position if it has one value for each.
            Responses that were not measured are predicted.
        observed: The response, by index or name, of each measurement. They may repeat.
    """
    require_type(sens, Sensitivities, "sens")
    observations = observations_of(measured, sens._responses, observed)
    before = propagate(sens, prior, truncation=truncation, model_error=model_error)
    return Posterior(before, observations)


def adjust(
    sens: Sensitivities,
    prior: AnyPrior,
    measured: Estimate,
    *,
    observed: Keys | None = None,
    measurement_cross_cov: Any = None,
    model_error: Estimate | None = None,
) -> Posterior:
    """Best estimates for a linear model: GLLSM (Eqs. 13-17). It uses the first order only.

    Args:
        measurement_cross_cov: The covariances (n, k) of the prior's parameters with the k
            measurements, in their order. The other arguments are as for `assimilate`.
    """
    require_type(sens, Sensitivities, "sens")
    problem = linear_problem(sens, prior, measured, observed, measurement_cross_cov, model_error)
    notes = [f"adjust is linear, and left out the orders up to {sens.order}; assimilate uses them."]
    return Posterior(*problem, notes if sens.order > 1 else [])


def linear_problem(
    sens: Sensitivities,
    prior: AnyPrior,
    measured: Estimate,
    observed: Keys | None,
    cross_cov: Any,
    model_error: Estimate | None,
) -> tuple[Propagation, Observations]:
    observations = observations_of(measured, sens._responses, observed)
    parameters = as_prior(prior).estimate
    if cross_cov is not None:
        parameters, observations = correlated_with(parameters, measured, observations, cross_cov)
    linear = sens._about(parameters, order=1)
    before = Propagation(
        linear, NormalPrior(parameters), sens._responses, "polynomial", model_error
    )
    return before, observations
