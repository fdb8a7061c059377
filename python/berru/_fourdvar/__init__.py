"""Strong- and weak-constraint 4D-Var."""

from .analysis import Analysis, ConvergenceError
from .forcing import ForcingError
from .minimise import Stop
from .observation import Observation
from .problem import FourDVar

__all__ = ["Analysis", "ConvergenceError", "ForcingError", "FourDVar", "Observation", "Stop"]
