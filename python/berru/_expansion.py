"""Taylor series of models for the closed-form methods, which load the models only on demand."""

from typing import TYPE_CHECKING, Any, NamedTuple

from ._errors import InputError
from ._estimate import Estimate
from ._sensitivities import Sensitivities

if TYPE_CHECKING:
    from ._models.model import Bound

SensitivitiesOrModel = Any
"""`Sensitivities`, a model, or a NumPy function of the parameters."""


class Expansion(NamedTuple):
    sens: Sensitivities
    bound: "Bound | None"
    """The model behind them, if one was given."""


def expansion(sens: SensitivitiesOrModel, about: Estimate, order: int | None) -> Expansion:
    """`sens` itself, or the series of a model about the mean of `about`, with its names."""
    if isinstance(sens, Sensitivities):
        if order is not None:
            raise InputError(
                f"order is {order!r}, but it goes only with a model: "
                f"these Sensitivities already have order {sens.order}."
            )
        return Expansion(sens, None)
    if not callable(sens):
        raise InputError(
            "sens must be a berru.Sensitivities, a model or a function of the parameters, "
            f"not {type(sens).__name__}."
        )
    if order is None:
        raise InputError("A model needs order=, the order of its Taylor series, from 1 to 4.")

    from ._differentiation import default_scale, derivatives
    from ._models.binding import bind

    bound = bind(sens, about._axis.called("parameter"))
    scale = default_scale(about._mean, about.std.ravel())
    return Expansion(derivatives(bound, about._mean, scale, order), bound)
