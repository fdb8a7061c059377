"""Synthetic ODEs, each written once for every contender. `xp` is NumPy or what stands in for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class System(NamedTuple):
    """Its responses are `observe` of the state after `steps` classical Runge-Kutta steps."""

    rhs: Callable[[Any, Any, Any], Any]
    x0: np.ndarray
    p: np.ndarray
    dt: float
    steps: int = 200
    observe: Callable[[Any], Any] = lambda x: x


def rk4(slope: Callable[[Any], Any], x: Any, dt: float) -> Any:
    a = slope(x)
    b = slope(x + dt / 2 * a)
    c = slope(x + dt / 2 * b)
    return x + dt / 6 * (a + 2 * (b + c) + slope(x + dt * c))


def network() -> System:
    """An enzyme with an inhibitor and a warm side reaction, in scalar style."""

    def rhs(x: Any, p: Any, xp: Any) -> Any:
        substrate, enzyme, bound, product, inhibitor, blocked, waste, heat = x
        binding = p[0] * substrate * enzyme - p[1] * bound
        turnover = p[2] * bound / (p[3] + product)
        blocking = p[4] * enzyme * inhibitor - p[5] * blocked
        spoiling = p[6] * product * xp.exp(p[7] * heat)
        recovery = p[8] * waste / (p[9] + waste)
        return [
            p[10] - binding + recovery,
            turnover - binding - blocking,
            binding - turnover,
            turnover - spoiling - p[11] * product * inhibitor,
            p[12] * product - blocking,
            blocking,
            spoiling - recovery,
            p[13] * spoiling - p[14] * heat,
        ]

    x0 = np.array([1.5, 0.9, 0.1, 0.2, 0.4, 0.05, 0.3, 0.25])
    return System(rhs, x0, np.random.default_rng(0).uniform(0.2, 1.2, 15), 0.02)


def ring() -> System:
    """Advection, diffusion and growth in 256 cells, in array style."""
    angle = np.linspace(0, 2 * np.pi, 256, endpoint=False)
    source = 1 + np.cos(angle)

    def rhs(x: Any, p: Any, xp: Any) -> Any:
        left, right = xp.roll(x, 1), xp.roll(x, -1)
        transport = p[0] * (left - 2 * x + right) + (p[1] + p[2] * x) * (left - right)
        return transport + p[3] * x * (1 - p[4] * x) + p[5] * source

    return System(rhs, 0.5 + 0.3 * np.sin(3 * angle), np.array([2, 0.5, 0.3, 0.4, 1.1, 0.05]), 0.02)


def oscillators() -> System:
    """128 coupled phases, whose time goes to exp, sin and cos."""

    def rhs(x: Any, p: Any, xp: Any) -> Any:
        pull = p[1] * xp.sin(xp.roll(x, 1) - x + p[2]) + p[3] * xp.sin(xp.roll(x, -1) - x)
        return p[0] + pull - p[4] * xp.exp(p[5] * xp.cos(x))

    x0 = np.random.default_rng(0).uniform(-1, 1, 128)
    return System(rhs, x0, np.array([1.3, 0.6, 0.2, 0.5, 0.4, 0.7]), 0.02)


def conduction(n: int) -> System:
    """Heat in a ring with a conductance for each of n cells, and one response."""
    rng = np.random.default_rng(0)

    def rhs(x: Any, p: Any, xp: Any) -> Any:
        flux = p * (xp.roll(x, -1) - x)
        return flux - xp.roll(flux, 1) - 0.05 * x * x

    x0, p = rng.uniform(0.5, 1.5, (2, n))
    return System(rhs, x0, p, 0.02, observe=lambda x: (x * x).sum())
