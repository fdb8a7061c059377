"""SCALE sensitivity data files in the TSUNAMI/B layout, which its Monte Carlo sequences write."""

import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ._groups import is_group_structure
from ._lines import Lines, is_integer
from ._profiles import SensitivityProfiles
from ._reactions import Reaction, label

# Unit and region: (0, 0) is the whole system, (-m, 0) is mixture m, the rest are geometry regions.
_Place = tuple[int, int]
_SYSTEM = (0, 0)

_NUMBERS_PER_LINE = 5
# No neutron group structure in eV stops this low, and none in MeV reaches it.
_LOWEST_TOP_EDGE = 500.0
# Of the summed absolute sensitivity: far above rounding, so only damage exceeds it.
_SUM_TOLERANCE = 0.01

_PLACE = re.compile(rb"\s*(-?\d{1,9})\s+(-?\d{1,9})(?![\d.])")
_MCNP_NUCLIDE = re.compile(rb"\d+\.\d+[a-z]+")


def parse_sdf(path: Path, content: bytes) -> SensitivityProfiles:
    lines = Lines(path, content)
    lines.skip(1, "the title")
    groups = lines.count("the number of neutron groups")
    if groups > len(content):
        raise lines.error(f"a file of {len(content)} bytes cannot hold {groups} groups.")
    count = lines.count("the number of sensitivity profiles")
    if count * groups > len(content):
        raise lines.error(f"a file of {len(content)} bytes cannot hold {count} profiles.")
    value, std = _read_response(lines)
    edges = _read_edges(lines, groups)
    return SensitivityProfiles(edges, _read_profiles(lines, count, groups), value, std)


def _read_response(lines: Lines) -> tuple[float, float]:
    what = "the computed response"
    before, _, after = lines.line(what).partition(b"+/-")
    if not after.split():
        raise lines.unexpected(f"{what} as 'value +/- std' (TSUNAMI/A files are not supported)")
    value, std = lines.number(before.strip(), what), lines.number(after.split()[0], what)
    if std < 0:
        raise lines.error(f"the standard deviation {std} is negative.")
    return value, std


def _read_edges(lines: Lines, groups: int) -> NDArray[np.float64]:
    lines.skip(1, "the heading of the energy boundaries")
    edges = lines.numbers(groups + 1, "the energy boundaries")[::-1].copy()
    if edges.max() < _LOWEST_TOP_EDGE:
        raise lines.error(
            f"the highest energy is {edges.max():g}, so the boundaries seem to be in MeV, as in "
            "files converted from MCNP. Only SCALE's own files, in eV, are supported."
        )
    if not is_group_structure(edges):
        raise lines.error("the energy boundaries must be positive and run from high to low.")
    return edges


def _read_profiles(lines: Lines, count: int, groups: int) -> dict[Reaction, NDArray[np.float64]]:
    block_lines = math.ceil(groups / _NUMBERS_PER_LINE)
    found: dict[Reaction, dict[_Place, NDArray[np.float64]]] = {}
    for index in range(1, count + 1):
        what = f"profile {index} of {count}"
        reaction, place = _read_heading(lines, what)
        places = found.setdefault(reaction, {})
        if place in places:
            raise lines.error(f"{label(reaction)} is given twice for unit and region {place}.")
        lines.skip(1, what)
        # Converting text is most of the cost, and parts of a known total are never used.
        if _SYSTEM in places:
            lines.skip(1 + block_lines, what)
        else:
            places[place] = _read_sensitivities(lines, groups, what)
        # Their standard deviations are not used either, but the last show that the file is whole.
        if index < count:
            lines.skip(block_lines, what)
        else:
            lines.numbers(groups, what)
    return {reaction: _whole_system(places) for reaction, places in found.items()}


def _read_heading(lines: Lines, what: str) -> tuple[Reaction, _Place]:
    words = lines.line(what).split()
    if len(words) < 4 or not (is_integer(words[-2]) and is_integer(words[-1])):
        raise lines.unexpected(f"the nuclide, reaction, ZA and MT of {what}")
    za, mt = int(words[-2]), int(words[-1])
    if mt < 0 or _MCNP_NUCLIDE.fullmatch(words[0]):
        raise lines.error(
            "this profile has MCNP's nuclide names or reaction numbers. "
            "Only SCALE's own files are supported."
        )
    place = _PLACE.match(lines.line(what))
    if place is None:
        raise lines.unexpected(f"the unit and region of {what}")
    return (za, mt), (int(place[1]), int(place[2]))


def _read_sensitivities(lines: Lines, groups: int, what: str) -> NDArray[np.float64]:
    stated_sum = lines.numbers(_NUMBERS_PER_LINE, f"the sums of {what}")[0]
    values = lines.numbers(groups, what)
    # Some writers leave the stated sum at zero.
    if stated_sum and abs(values.sum() - stated_sum) > _SUM_TOLERANCE * np.abs(values).sum():
        raise lines.error(
            f"the sensitivities of {what} add up to {values.sum():.6g}, "
            f"but its heading says {stated_sum:.6g}."
        )
    return values[::-1].copy()


def _whole_system(places: dict[_Place, NDArray[np.float64]]) -> NDArray[np.float64]:
    """The total, or else the sum of mixtures, or else of regions: each covers the system once."""
    if _SYSTEM in places:
        return places[_SYSTEM]
    mixtures = [values for (unit, _), values in places.items() if unit < 0]
    total: NDArray[np.float64] = np.sum(mixtures or list(places.values()), axis=0)
    return total
