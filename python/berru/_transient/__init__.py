"""Time-dependent adjustment (Eqs. 18-52): one linear update, read at each time node."""

from .adjust import adjust_transient
from .result import Transient

__all__ = ["Transient", "adjust_transient"]
