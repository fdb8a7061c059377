"""Reactions that have sensitivities but no covariance."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .._assimilation import adjust
from .._errors import InputError
from .._estimate import Estimate
from .._propagation import propagate
from .._sensitivities import Sensitivities
from ._prior import Component, multipliers
from ._reactions import CHI, Reaction, labels_by_nuclide

_TRIAL_STD = 0.10
_TOLERATED_CHANGE = 0.01


def assumed_component(reaction: Reaction, groups: int, relative_std: float) -> Component:
    root = relative_std * _correlation_root(reaction, groups)
    return Component((reaction,), multipliers([reaction], root @ root.T, groups))


def refuse_if_significant(
    missing: Mapping[Reaction, NDArray[np.float64]],
    sens: Sensitivities,
    prior: Estimate,
    model_error: Estimate,
    measured: Estimate | None,
) -> None:
    """Raise if a trial uncertainty on `missing`, given as (m, G) derivatives, would matter.

    The standard deviations compared are the computed responses', or with `measured` the adjusted.
    """
    effects = {
        reaction: _TRIAL_STD * first @ _correlation_root(reaction, first.shape[1])
        for reaction, first in missing.items()
    }
    root = np.hstack(list(effects.values()))
    with_trial = Estimate(
        model_error.mean, model_error.cov + root @ root.T, names=model_error.names
    )

    def response_std(error: Estimate) -> NDArray[np.float64]:
        if measured is None:
            return propagate(sens, prior, model_error=error).std
        return adjust(sens, prior, measured, model_error=error).responses.std

    before, after = response_std(model_error), response_std(with_trial)
    # An exact measurement leaves a standard deviation that is zero but for rounding.
    excess = np.abs(after - before) - _TOLERATED_CHANGE * before - 1e-7 * np.abs(sens.value)
    worst = int(excess.argmax())
    if excess[worst] <= 0:
        return
    by_effect = sorted(effects, key=lambda reaction: -np.square(effects[reaction]).sum())
    raise InputError(
        f"These have no covariance, the most influential first: "
        f"{', '.join(labels_by_nuclide(by_effect))}. An uncertainty of {_TRIAL_STD:.0%} on them "
        f"would move the {'computed' if measured is None else 'adjusted'} standard deviation of "
        f"{model_error._axis.label(worst)} from {before[worst]:.4g} to {after[worst]:.4g}. "
        "Add a library that covers them, or set missing_covariance to the relative standard "
        "deviation to assume (0 takes them as exact)."
    )


def _correlation_root(reaction: Reaction, groups: int) -> NDArray[np.float64]:
    """Groups err together, except in a fission spectrum, which a common factor leaves unchanged."""
    return np.eye(groups) if reaction[1] == CHI else np.ones((groups, 1))
