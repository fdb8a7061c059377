"""Predictive modeling: best-estimate results with reduced uncertainties."""

from importlib import import_module
from types import ModuleType

from ._assimilation import adjust, assimilate
from ._contributions import Contributions
from ._errors import InputError
from ._estimate import Estimate
from ._fusion import Fusion, fuse
from ._moments import Moments
from ._posterior import Posterior
from ._propagation import Propagation, propagate
from ._repair import repair_covariance
from ._sensitivities import Entries, Sensitivities
from ._tensor import packed_indices
from ._transient import Transient, adjust_transient
from ._version import __version__

__all__ = [
    "Contributions",
    "Entries",
    "Estimate",
    "Fusion",
    "InputError",
    "Moments",
    "Posterior",
    "Propagation",
    "Sensitivities",
    "Transient",
    "__version__",
    "adjust",
    "adjust_transient",
    "assimilate",
    "fuse",
    "packed_indices",
    "propagate",
    "repair_covariance",
]


def __getattr__(name: str) -> ModuleType:
    if name == "nuclear":
        return import_module(".nuclear", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
