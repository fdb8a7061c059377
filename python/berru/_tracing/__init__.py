"""From a function in ordinary NumPy to the graph, by calling it once on stand-ins for arrays."""

from . import interpolation, products, reductions, shapes, ufuncs  # noqa: F401  (they register)
from .naming import named
from .tracer import Argument, Trace, trace

__all__ = ["Argument", "Trace", "named", "trace"]
