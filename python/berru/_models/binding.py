"""From whatever a user passes as a model to one that is ready to run."""

from typing import Any

from .._errors import InputError
from .._names import Axis
from .function import BoundFunction
from .model import Bound, Model


def bind(model: Any, parameters: Axis) -> Bound:
    """Traces the model afresh, so that it sees the data it captures as they are now."""
    if isinstance(model, Model):
        return model._bind(parameters)
    if not callable(model) or isinstance(model, type):
        raise InputError(
            "model must be an ODE, a Steady, a BlackBox or a NumPy function of the parameters, "
            f"not {type(model).__name__}."
        )
    return BoundFunction(model, parameters)
