"""How an ODE is to be integrated, checked once."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..._arrays import Floats
from ..._errors import InputError
from ..._inputs import finite_floats, finite_number, positive_number, require_choice

Method = Literal["auto", "euler", "rk4", "dopri5", "sdirk4"]

EXPLICIT, IMPLICIT = "dopri5", "sdirk4"
MOST_STEPS = 2_000_000
_RTOL_RANGE = 1e-13, 0.1


class Settings(NamedTuple):
    times: Floats
    t0: float
    dt: float | None
    method: str
    rtol: float
    atol: Floats | None
    memory: int

    @classmethod
    def checked(
        cls, times: Any, t0: Any, dt: Any, method: Any, rtol: Any, atol: Any, memory: Any
    ) -> "Settings":
        require_choice(method, get_args(Method), "method")
        if dt is None and method in ("euler", "rk4"):
            raise InputError(f"method {method!r} has no error estimate, so it needs dt.")
        if dt is not None:
            dt, method = positive_number(dt, "dt"), "rk4" if method == "auto" else method
        if not _RTOL_RANGE[0] <= positive_number(rtol, "rtol") <= _RTOL_RANGE[1]:
            raise InputError("rtol is {}; it must be from {:g} to {:g}.".format(rtol, *_RTOL_RANGE))
        if atol is not None and (atol := finite_floats(atol, "atol").copy()).min(initial=0) < 0:
            raise InputError(f"atol holds {atol.min()}; it cannot be negative.")
        start = finite_number(t0, "t0")
        return cls(
            checked_times(times, start),
            start,
            dt,
            method,
            float(rtol),
            atol,
            int(positive_number(memory, "memory")),
        )


def checked_times(given: Any, t0: float) -> Floats:
    times = np.atleast_1d(finite_floats(given, "times")).copy()
    if times.ndim != 1 or not len(times):
        raise InputError(f"times has shape {times.shape}; it must list at least one time, flat.")
    if len(back := np.flatnonzero(np.diff(times) < 0)):
        i = back[0] + 1
        raise InputError(f"times[{i}] is {times[i]}, after {times[i - 1]}; times cannot decrease.")
    if times[0] < t0:
        raise InputError(f"times[0] is {times[0]}, before t0 = {t0}, where the state is x0.")
    return times
