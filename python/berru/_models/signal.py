"""A forcing that is known at sample times."""

from functools import partial
from typing import Any, Literal

import numpy as np

from .._arrays import Floats, frozen
from .._errors import InputError
from .._inputs import finite_floats, require_choice
from .._tracing.array import operand, tape_of
from .._tracing.interpolation import Polyline, stepped, with_lead_in


class Signal:
    """A function of time given by samples: call `signal(t)` in a model, or on plain numbers.

    `values` has a row for each of `times`, and both are copied. With `hold="previous"`, row i
    holds from `times[i]` up to the next time. With `hold="linear"`, straight lines join the rows,
    and a time given twice is a jump. The first and last rows hold outside the times. An `ODE` stops
    at every one of the times, so it never steps over a short pulse.
    """

    def __init__(self, times: Any, values: Any, *, hold: Literal["previous", "linear"]) -> None:
        require_choice(hold, ("previous", "linear"), "hold")
        if tape := tape_of([times, values]):
            tape.refuse(
                "A Signal's times and values must be constants. Write p[0] * signal(t - p[1]), "
                "or np.interp(t, times, p) for values that are parameters."
            )
        self._times = frozen(finite_floats(times, "times").copy())
        self._values = frozen(finite_floats(values, "values").copy())
        self._hold = hold
        _require_times(self._times, hold)
        if self._values.shape[:1] != self._times.shape or self._values.size == 0:
            raise InputError(
                f"values has shape {self._values.shape}; "
                f"it needs a row for each of the {len(self._times)} times."
            )
        self._at = (
            Polyline(self._times, self._values)
            if hold == "linear"
            else partial(stepped, knots=self._times, values=with_lead_in(self._values))
        )

    @property
    def times(self) -> Floats:
        return self._times

    @property
    def values(self) -> Floats:
        return self._values

    def __call__(self, t: Any) -> Any:
        """The value at `t`, whose shape is that of `t` followed by that of a row."""
        tape = tape_of(t)
        return self._at(operand(tape, t) if tape else finite_floats(t, "t"))

    def __repr__(self) -> str:
        first, last = self._times[[0, -1]]
        return f"Signal({len(self._times)} times from {first:g} to {last:g}, hold={self._hold!r})"


def _require_times(times: Floats, hold: str) -> None:
    if times.ndim != 1 or times.size == 0:
        raise InputError(f"times has shape {times.shape}; it must be a list of one time or more.")
    if len(bad := np.flatnonzero(times[1:] < times[:-1])):
        i = bad[0] + 1
        raise InputError(
            f"times[{i}] is {times[i]}, after {times[i - 1]}; times must not decrease."
        )
    # One more sample at the same time would have no effect.
    most = 2 if hold == "linear" else 1
    if len(bad := np.flatnonzero(times[most:] == times[:-most])):
        raise InputError(
            f"times[{bad[0] + most}] repeats {times[bad[0]]}; with hold={hold!r} a time may be "
            f"given only {'twice, for a jump' if hold == 'linear' else 'once'}."
        )
