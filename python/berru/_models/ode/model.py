"""The public description of an ODE."""

import copy
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from ..._arrays import Floats, frozen
from ..._errors import InputError
from ..._inputs import finite_floats
from ..._names import Axis
from ..model import Model
from .bound import BoundODE
from .settings import Method, Settings, checked_times
from .system import System


class ODE(Model):
    """x' = rhs(t, x, p), observed at `times`. Its responses are flat, with time slowest.

    The functions are ordinary NumPy, and are traced and compiled. Steps end at every knot of a
    `Signal`, and wherever else `rhs` switches at a fixed time.

    Args:
        x0: The state at `t0`, of any shape, or a function of p that gives it.
        dt: Take fixed steps from `t0`. An output between two steps comes from a shorter step
            aside, which leaves the others unchanged. Without `dt`, steps adapt to keep the error
            of the state, and of any derivatives asked for, within tolerance.
        method: "auto" is "rk4" with `dt`. Without it, it is the explicit "dopri5", which gives
            way to the implicit "sdirk4" if the problem is stiff. "euler" and "rk4" need `dt`.
        rtol, atol: The error allowed in one step is `atol + rtol * |x|`. By default `atol` follows
            each state's own largest size, so that units do not matter.
        observe: `observe(t, x, p)` gives the responses at one time, as an array or a dict of
            sensors. The default is x.
        memory: The most bytes in which an adjoint run may store states. It recomputes the rest.
    """

    def __init__(
        self,
        rhs: Callable[..., Any],
        x0: ArrayLike | Callable[..., Any],
        times: ArrayLike,
        *,
        t0: float = 0,
        dt: float | None = None,
        method: Method = "auto",
        rtol: float = 1e-8,
        atol: ArrayLike | None = None,
        observe: Callable[..., Any] | None = None,
        memory: float = 500e6,
    ) -> None:
        for argument, function in ("rhs", rhs), ("observe", observe or rhs):
            if not callable(function):
                raise InputError(f"{argument} must be a function of (t, x, p), not {function!r}.")
        self._rhs, self._observe = rhs, observe
        self._x0 = x0 if callable(x0) else finite_floats(x0, "x0").copy()
        self._settings = Settings.checked(times, t0, dt, method, rtol, atol, memory)

    @property
    def times(self) -> Floats:
        return frozen(self._settings.times)

    def with_times(self, times: ArrayLike) -> "ODE":
        """The same model, observed at other times."""
        other = copy.copy(self)
        other._settings = self._settings._replace(times=checked_times(times, self._settings.t0))
        return other

    def __repr__(self) -> str:
        times = self._settings.times
        return f"<ODE at {len(times):,} times from {times[0]:g} to {times[-1]:g}>"

    def _bind(self, parameters: Axis) -> BoundODE:
        system = System(self._rhs, self._x0, self._observe, parameters)
        return BoundODE(system, self._settings, parameters)
