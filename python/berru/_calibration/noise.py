"""Measurement noise: stated or estimated, and independent or correlated in time.

A correlation exp(-|t - t'| / tau) is Markov, so each value is whitened by its predecessor alone:
(x - rho x_before) / sqrt(1 - rho^2). Sizes and times are estimated by restricted maximum
likelihood, which allows for what the parameters absorb of the noise.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize_scalar

from .._arrays import Floats, Indices, as_slice, empty
from .._covariance import Blocks, Covariance, from_computed
from .._errors import InputError

CorrelationTime = float | Literal["auto", "estimate"]

# Standard errors of the correlation between neighbours that make it plain.
_PLAIN = 3.0
# Residuals this small beside the values are the model's numerical error.
RESOLUTION = 1e-7


def checked_correlation_time(given: Any, timed: bool) -> CorrelationTime:
    named = isinstance(given, str) and given in ("auto", "estimate")
    if not named and not (isinstance(given, Real) and 0 <= float(given) < math.inf):
        raise InputError(
            f"correlation_time is {given!r}; it must be 'auto', 'estimate' or a number from 0 up."
        )
    if not timed and given not in ("auto", 0):
        raise InputError(
            f"correlation_time is {given!r}, which needs times and standard deviations: an "
            "Experiment's, or those of an ODE whose measurements have no other correlation."
        )
    return given if named else float(given)  # type: ignore[no-any-return]


class Channel:
    """Measurements that share one size and one correlation time, in independent `series`."""

    def __init__(
        self,
        name: str,
        members: Indices,
        times: Floats | None,
        series: Indices,
        estimates_std: bool,
        correlation_time: CorrelationTime,
    ) -> None:
        self.name, self.members, self.timed = name, members, times is not None
        self.intervals = np.ones(len(members) - 1)
        """The time from each member to the next, which is infinite between series."""
        self.span = 0.0
        if times is not None:
            order = np.lexsort((times, series))
            self.members, self.span = members[order], float(np.ptp(times))
            self.intervals = np.where(np.diff(series[order]), np.inf, np.diff(times[order]))
        self.where = as_slice(self.members)
        self.estimates_std, self.estimates_time = estimates_std, correlation_time == "estimate"
        self.watched = correlation_time == "auto"
        self.noticed = 0.0
        """The correlation between neighbouring residuals, if it was unasked for and plain."""
        self.scale = 1.0
        """Multiplies the stated deviations, which are 1 where they are estimated."""
        self.time = 0.0 if isinstance(correlation_time, str) else correlation_time
        if self.time or self.estimates_time:
            self._require_distinct_times("")

    def decay(self, time: float) -> tuple[Floats, Floats]:
        """rho and sqrt(1 - rho^2) for each interval, as columns."""
        exponent = -self.intervals[:, None] / time
        return np.exp(exponent), np.sqrt(-np.expm1(2 * exponent))

    def decorrelated(self, rows: Floats, time: float) -> Floats:
        if not time:
            return rows
        rho, rest = self.decay(time)
        return np.concatenate([rows[:1], (rows[1:] - rho * rows[:-1]) / rest])

    def notice(self, residuals: Floats) -> bool:
        """Whether these residuals, in standard deviations, change how the noise is treated."""
        linked = np.isfinite(self.intervals)
        if not self.watched or not linked.any():
            return False
        # Residuals far below the stated noise, as of exact data, say nothing about that noise.
        variance = max(float(np.mean(residuals**2)), 0.25)
        correlation = float(np.mean((residuals[1:] * residuals[:-1])[linked])) / variance
        if correlation * math.sqrt(linked.sum()) < _PLAIN:
            return False
        self.noticed, self.watched, self.estimates_time = min(correlation, 1.0), False, self.timed
        if self.timed:
            self._require_distinct_times(
                f"Its residuals are correlated in time ({self.noticed:.2f} between neighbours). "
            )
        return self.timed

    def likeliest_time(self, rows: Floats, others: Floats, freedom: float) -> float:
        """From its rows of [J, r], not yet decorrelated, and the Gram matrix of all other rows."""

        def deviance(log_time: float) -> float:
            white = self.decorrelated(rows, math.exp(log_time))
            own = white.T @ white
            variance = own[-1, -1] / freedom if self.estimates_std else 1.0
            total = others + own / variance
            explained = total[-1, :-1] @ np.linalg.solve(total[:-1, :-1], total[-1, :-1])
            return float(
                len(rows) * math.log(variance)
                + 2 * np.log(self.decay(math.exp(log_time))[1]).sum()
                + np.linalg.slogdet(total[:-1, :-1])[1]
                + total[-1, -1]
                - explained
            )

        # A record cannot show a correlation time beyond its own length.
        limits = math.log(self.intervals.min() / 10), math.log(self.span)
        return math.exp(minimize_scalar(deviance, bounds=limits, options={"xatol": 1e-5}).x)

    def _require_distinct_times(self, reason: str) -> None:
        if not (self.intervals.all() and np.isfinite(self.intervals).any()):
            raise InputError(
                f"The noise of {self.name!r} cannot be correlated in time, which needs two or more "
                f"times and none repeated. {reason}Average repeated values, or pass "
                "correlation_time=0 if the noise is independent."
            )


class Noise:
    """The stated covariance, with each channel's scale and correlation. Estimates change it."""

    def __init__(self, stated: Blocks, channels: Sequence[Channel], values: Floats) -> None:
        self._stated, self.channels, self._values = stated, channels, values
        self.estimated = any(channel.estimates_std for channel in channels)
        for channel in channels:
            if channel.estimates_std:
                # A small first guess lets the data, not the prior, lead the first search.
                spread = float(values[channel.where].std())
                channel.scale = 0.01 * max(spread, 1e-3 * self._magnitude(channel))

    @property
    def is_stated(self) -> bool:
        return not (self.estimated or any(channel.estimates_time for channel in self.channels))

    @property
    def std(self) -> Floats:
        std = np.sqrt(self._stated.diagonal)
        for channel in self.channels:
            std[channel.where] *= channel.scale
        return std

    def covariance(self) -> Covariance:
        """With a dense block for each correlated series."""
        std = self.std
        if not any(channel.time for channel in self.channels):
            return Blocks.from_deviations(std) if self.estimated else self._stated
        from scipy.sparse import block_diag

        blocks = []
        for channel in self.channels:
            cuts = np.flatnonzero(np.isinf(channel.intervals) | (not channel.time)) + 1
            steps = np.append(0, np.nan_to_num(channel.intervals, posinf=0)) / (channel.time or 1)
            for series in np.split(np.arange(len(steps)), cuts):
                ages, spread = np.cumsum(steps[series]), std[channel.members[series]]
                block = empty(len(ages), len(ages), what="The covariance of correlated noise")
                np.exp(-np.abs(ages[:, None] - ages), out=block)
                blocks.append(block * spread * spread[:, None])
        places = np.argsort(np.concatenate([channel.members for channel in self.channels]))
        return from_computed(block_diag(blocks, format="csr")[places][:, places])

    def whiten(self, columns: Floats) -> Floats:
        """`K @ columns`, where K'K is the inverse of the covariance."""
        white = self._standardised(columns)
        for channel in self.channels:
            if channel.time or channel.estimates_std:
                rows = channel.decorrelated(white[channel.where], channel.time)
                white[channel.where] = rows / channel.scale
        return white

    def weigh(self, white: Floats) -> tuple[Floats, Floats]:
        """`K' @ white`, and the diagonal of K'K."""
        white, diagonal = white.copy(), self._stated.inverse.diagonal.copy()
        for channel in self.channels:
            rows, squares = white[channel.members] / channel.scale, np.ones(len(channel.members))
            if channel.time:
                rho, rest = channel.decay(channel.time)
                rows[1:] /= rest
                rows[:-1] -= rho * rows[1:]
                squares[1:] /= rest[:, 0] ** 2
                squares[:-1] += (rho / rest)[:, 0] ** 2
            white[channel.where] = rows
            diagonal[channel.where] *= squares / channel.scale**2
        return self._stated.inverse.root_times(white.T).T, diagonal

    def notice(self, deviations: Floats) -> bool:
        """Whether the residuals made some channel start to estimate its correlation time."""
        residuals = self._standardised(deviations[:, None])[:, 0]
        changed = False
        for channel in self.channels:
            exact = channel.estimates_std and (
                channel.scale < RESOLUTION * self._magnitude(channel)
            )
            changed |= not exact and channel.notice(residuals[channel.where] / channel.scale)
        return changed

    def revise(self, slopes: Floats, deviations: Floats, penalty: Floats) -> float:
        """Improves the estimates, and returns the largest change of their logarithms.

        `slopes` are in variables whose present posterior covariance is the identity. `penalty`
        holds the prior's rows of [J, r] in the same variables.
        """
        columns = np.column_stack([slopes, deviations])
        white, plain = self.whiten(columns), self._standardised(columns)
        total = white.T @ white + penalty.T @ penalty
        change = 0.0
        for channel in self.channels:
            own, rows = white[channel.where], plain[channel.where]
            freedom = len(own) - float(np.square(own[:, :-1]).sum())
            if channel.estimates_std and freedom < 0.1:
                raise InputError(
                    f"The noise of {channel.name!r} cannot be estimated: the parameters can fit "
                    f"its {len(own)} values exactly. Give its std."
                )
            if channel.estimates_time and rows[:, -1].any():
                time = channel.likeliest_time(rows, total - own.T @ own, freedom)
                # Below the shortest interval, the correlation time hardly matters.
                least = channel.intervals.min()
                change = max(change, abs(math.log((time + least) / (channel.time + least))))
                channel.time = time
            if channel.estimates_std:
                squares = np.square(channel.decorrelated(rows[:, -1:], channel.time)).sum()
                scale = max(math.sqrt(squares / freedom), 1e-14 * self._magnitude(channel))
                change = max(change, abs(math.log(scale / channel.scale)))
                channel.scale = scale
        return change

    def _standardised(self, columns: Floats) -> Floats:
        return self._stated.inverse.times_root(columns.T).T

    def _magnitude(self, channel: Channel) -> float:
        return float(np.abs(self._values[channel.where]).max()) or 1.0
