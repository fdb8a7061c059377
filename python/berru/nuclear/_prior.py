"""The prior of the nuclear data, as independent sets of correlated reactions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._covariance.validity import correlations
from .._errors import InputError
from .._estimate import Estimate
from .._repair import repair_covariance
from ._library import CovarianceLibrary
from ._reactions import PROMPT_NUBAR, TOTAL_NUBAR, Reaction, label, labels_by_nuclide


@dataclass(frozen=True)
class Repair:
    """Correlated reactions whose covariance was invalid, and the most that a correlation moved."""

    reactions: tuple[Reaction, ...]
    largest_change: float


@dataclass(frozen=True)
class Component:
    """Multipliers of some reactions' data, group fastest, independent of all others."""

    reactions: tuple[Reaction, ...]
    estimate: Estimate
    repair: Repair | None = None


def multipliers(reactions: Iterable[Reaction], cov: NDArray[np.float64], groups: int) -> Estimate:
    numbers = range(1, groups + 1)
    names = [f"{name} {number}" for name in map(label, reactions) for number in numbers]
    return Estimate(np.ones(len(names)), cov, names=names)


def covariance_sources(
    library: CovarianceLibrary, reactions: Iterable[Reaction]
) -> dict[Reaction, Reaction]:
    """For each reaction that can be given a covariance, the library's reaction that supplies it."""
    sources = {}
    for za, mt in reactions:
        if library.covers((za, mt)):
            sources[za, mt] = (za, mt)
        elif mt == TOTAL_NUBAR and library.covers((za, PROMPT_NUBAR)):
            sources[za, mt] = (za, PROMPT_NUBAR)
    return sources


def library_components(
    library: CovarianceLibrary, sources: Mapping[Reaction, Reaction]
) -> list[Component]:
    groups = len(library.edges) - 1
    components = []
    for reactions in _linked_reactions(library, sources):
        cov = _joint_covariance(library, [sources[reaction] for reaction in reactions], groups)
        try:
            components.append(Component(reactions, multipliers(reactions, cov, groups)))
        except InputError:
            components.append(_repaired(reactions, cov, groups))
    return components


def _linked_reactions(
    library: CovarianceLibrary, sources: Mapping[Reaction, Reaction]
) -> list[tuple[Reaction, ...]]:
    """The sets of reactions that cross blocks join, directly or through one another."""
    linked: dict[Reaction, list[Reaction]] = {}
    for reaction, source in sources.items():
        linked.setdefault(source, []).append(reaction)
    for key in library.blocks:
        one, other = linked.get(key[:2]), linked.get(key[2:])
        if one is not None and other is not None and one is not other:
            one += other
            linked.update({sources[reaction]: one for reaction in other})
    return sorted({tuple(sorted(reactions)) for reactions in linked.values()})


def _joint_covariance(
    library: CovarianceLibrary, reactions: list[Reaction], groups: int
) -> NDArray[np.float64]:
    cov = np.zeros((len(reactions), groups, len(reactions), groups))
    for i, row in enumerate(reactions):
        for j, column in enumerate(reactions):
            if (block := library.between(row, column)) is not None:
                cov[i, :, j, :] = block
    return cov.reshape(len(reactions) * groups, -1)


def _repaired(reactions: tuple[Reaction, ...], cov: NDArray[np.float64], groups: int) -> Component:
    try:
        repaired = repair_covariance(cov)
    except InputError as error:
        names = ", ".join(labels_by_nuclide(reactions))
        raise InputError(f"The covariance of {names} cannot be repaired: {error}") from None
    change = np.abs(correlations(repaired)[0] - correlations(cov)[0])
    repair = Repair(reactions, float(change.max()))
    return Component(reactions, multipliers(reactions, repaired, groups), repair)
