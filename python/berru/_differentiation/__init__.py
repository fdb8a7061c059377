"""Exact derivatives of a model, each order by the cheapest route."""

from .._models.point import default_scale
from .orders import derivatives, sensitivities

__all__ = ["default_scale", "derivatives", "sensitivities"]
