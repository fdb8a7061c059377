"""From the content of nuclear files to the arguments of `berru.adjust`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import InputError
from .._estimate import Estimate
from .._sensitivities import Sensitivities
from ._groups import Regrouping, regroup
from ._library import CovarianceLibrary, merge
from ._missing import assumed_component, refuse_if_significant
from ._notes import AssemblyNotes
from ._prior import covariance_sources, library_components
from ._profiles import SensitivityProfiles
from ._reactions import Reaction, redundant_sums


class _Arguments(NamedTuple):
    sens: Sensitivities
    prior: Estimate
    model_error: Estimate


class Assembly(_Arguments):
    """The tuple `sens, prior, model_error`, which also carries `.notes`."""

    notes: AssemblyNotes
    _unstated: dict[Reaction, NDArray[np.float64]]

    def check_missing(self, measured: Estimate | None = None) -> None:
        """Refuse, unless `missing_covariance` was stated, to ignore missing data that matter.

        They matter if 10% on them would move a response's standard deviation by more than 1%.
        `assemble` checks the computed responses. Adjusted ones are more precise and so more
        easily moved: pass `measured` to check those.
        """
        if self._unstated:
            refuse_if_significant(self._unstated, *self, measured)


@dataclass(frozen=True)
class _Responses:
    """m responses on the library's G groups. `first` holds (m, G) derivatives by multipliers."""

    values: NDArray[np.float64]
    first: dict[Reaction, NDArray[np.float64]]
    sums_left_out: set[Reaction]
    regrouped: dict[str, Regrouping]


def assemble(
    sensitivities: Mapping[str, SensitivityProfiles],
    covariances: CovarianceLibrary | Sequence[CovarianceLibrary],
    *,
    missing_covariance: float | None = None,
    monte_carlo_error: bool = True,
) -> Assembly:
    """Put named responses and covariance libraries on one set of parameters.

    The parameters are multipliers of the nuclear data in the library's groups, with prior mean 1.
    "U-235 fission 12" is the twelfth group from the lowest energy. Sum reactions are left out
    beside their parts and invalid covariances are repaired, as the result's `.notes` record.

    Args:
        sensitivities: what `read_sensitivities` returned, by the response's name.
        covariances: one library or several, in the same groups.
        missing_covariance: the relative standard deviation of reactions that no library covers.
            None leaves them out if they do not matter, and refuses if they do.
        monte_carlo_error: whether each computed value's own uncertainty counts as model error.

    Returns:
        `sens, prior, model_error`, for `berru.adjust` and `berru.propagate`.
    """
    assumed_std = missing_covariance or 0.0
    if not 0 <= assumed_std < math.inf:
        raise InputError(f"missing_covariance is {assumed_std}; it must be finite and at least 0.")
    library = merge([covariances] if isinstance(covariances, CovarianceLibrary) else covariances)
    responses = _collect(sensitivities, library.edges)

    sources = covariance_sources(library, sorted(responses.first))
    missing = {
        reaction: first
        for reaction, first in sorted(responses.first.items())
        if reaction not in sources and first.any()
    }
    components = library_components(library, sources)
    if assumed_std:
        groups = len(library.edges) - 1
        components += [assumed_component(reaction, groups, assumed_std) for reaction in missing]
    if not components:
        raise InputError("The covariances cover none of the reactions that have sensitivities.")

    prior = Estimate.concatenate([component.estimate for component in components])
    first = np.hstack([responses.first[r] for component in components for r in component.reactions])
    names = list(sensitivities)
    errors = [(file.std or 0.0) if monte_carlo_error else 0.0 for file in sensitivities.values()]
    assembly = Assembly(
        Sensitivities(
            responses.values, first, at=prior.mean, parameters=prior.names, responses=names
        ),
        prior,
        Estimate(np.zeros(len(names)), std=errors, names=names),
    )
    assembly.notes = AssemblyNotes(
        no_covariance=tuple(missing),
        assumed_std=assumed_std,
        sums_left_out=tuple(sorted(responses.sums_left_out)),
        stand_ins=tuple(reaction for reaction, source in sources.items() if source != reaction),
        repairs=tuple(component.repair for component in components if component.repair),
        regrouped=responses.regrouped,
    )
    assembly._unstated = missing if missing_covariance is None else {}
    assembly.check_missing()
    return assembly


def _collect(files: Mapping[str, SensitivityProfiles], edges: NDArray[np.float64]) -> _Responses:
    if not files:
        raise InputError("sensitivities is empty; at least one response is needed.")
    responses = _Responses(np.empty(len(files)), {}, set(), {})
    for row, (name, file) in enumerate(files.items()):
        if file.value is None or not file.profiles:
            raise InputError(f"{name} needs a computed value and at least one profile.")
        sums = redundant_sums(file.profiles)
        kept = {key: profile for key, profile in file.profiles.items() if key not in sums}
        profiles, shares = regroup(np.array(list(kept.values())), file.edges, edges)

        responses.values[row] = file.value
        responses.sums_left_out.update(sums)
        if shares.split or shares.outside:
            responses.regrouped[name] = shares
        for reaction, profile in zip(kept, profiles, strict=True):
            if reaction not in responses.first:
                responses.first[reaction] = np.zeros((len(files), len(profile)))
            responses.first[reaction][row] = file.value * profile
    return responses
