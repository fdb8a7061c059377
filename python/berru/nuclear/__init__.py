"""Nuclear data adjustment: readers for SCALE's files, and their assembly into berru's values."""

from ._assembly import Assembly, assemble
from ._library import CovarianceLibrary
from ._notes import AssemblyNotes
from ._profiles import SensitivityProfiles
from ._reading import read_covariances, read_sensitivities

__all__ = [
    "Assembly",
    "AssemblyNotes",
    "CovarianceLibrary",
    "SensitivityProfiles",
    "assemble",
    "read_covariances",
    "read_sensitivities",
]
