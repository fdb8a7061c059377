"""Synthetic twin experiments. Each model takes its array module, so berru and JAX share its text.

Every second value of the flat state is observed every 5 classical Runge-Kutta steps, and B and R
are multiples of the identity.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

EVERY = 5
GRID = 128
DIFFUSION, GROWTH = 0.2, 0.05
ANGLES = 2 * np.pi * np.arange(GRID) / GRID
U, V = np.outer(np.cos(ANGLES), np.sin(ANGLES)), -np.outer(np.sin(ANGLES), np.cos(ANGLES))
WAVES = np.outer(np.sin(2 * ANGLES), np.cos(3 * ANGLES))


def lorenz96(x: Any, xp: Any = np) -> Any:
    return (xp.roll(x, -1) - xp.roll(x, 2)) * xp.roll(x, 1) - x + 8


def transport(c: Any, east: Any, west: Any, north: Any, south: Any) -> Any:
    spread = DIFFUSION * (east + west + north + south - 4 * c)
    return spread - (east - west) * (U / 2) - (north - south) * (V / 2) + GROWTH * c * (1 - c)


def advection(c: Any, xp: Any = np) -> Any:
    """Periodic advection and diffusion, with logistic growth, in a cellular flow."""
    return transport(c, xp.roll(c, -1, 1), xp.roll(c, 1, 1), xp.roll(c, -1, 0), xp.roll(c, 1, 0))


def shallow_water(fields: Any, xp: Any = np) -> Any:
    """Depth and two velocities on a periodic, rotating plane."""
    h, u, v = fields

    def dx(a: Any) -> Any:
        return (xp.roll(a, -1, 1) - xp.roll(a, 1, 1)) / 2

    def dy(a: Any) -> Any:
        return (xp.roll(a, -1, 0) - xp.roll(a, 1, 0)) / 2

    return xp.stack(
        [
            -dx(h * u) - dy(h * v),
            -u * dx(u) - v * dy(u) - dx(h) + 0.1 * v,
            -u * dx(v) - v * dy(v) - dy(h) - 0.1 * u,
        ]
    )


def burgers(u: Any, xp: Any = np) -> Any:
    """Viscous Burgers flow in a square, with the boundary held."""
    c, east, west, north, south = (
        u[1:-1, 1:-1],
        u[1:-1, 2:],
        u[1:-1, :-2],
        u[2:, 1:-1],
        u[:-2, 1:-1],
    )
    inner = (
        DIFFUSION * (east + west + north + south - 4 * c) - c * (east - west + north - south) / 2
    )
    if xp is not np:
        return xp.pad(inner, 1)
    slope = np.zeros_like(u)
    slope[1:-1, 1:-1] = inner
    return slope


def rk4(f: Callable[[Any], Any], x: Any, h: float) -> Any:
    k1 = f(x)
    k2 = f(x + h / 2 * k1)
    k3 = f(x + h / 2 * k2)
    return x + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(x + h * k3))


class Twin(NamedTuple):
    """The truth is `period` repeated `repeats` times, which keeps a large one quick to make."""

    model: Callable[..., Any]
    period: np.ndarray
    steps: int
    dt: float
    noise: float
    repeats: int = 1

    def noisy(self, values: np.ndarray, seed: int) -> np.ndarray:
        whole = np.tile(values, self.repeats)
        return whole + self.noise * np.random.default_rng(seed).standard_normal(whole.shape)

    def background(self) -> np.ndarray:
        return self.noisy(self.period, 0)

    def trial(self) -> np.ndarray:
        """Where the cost and its gradient are taken."""
        return 0.9 * self.background() + 0.1 * self.noisy(self.period, 1)

    def measurements(self) -> Iterator[tuple[float, np.ndarray]]:
        x = self.period
        for step in range(1, self.steps + 1):
            x = rk4(self.model, x, self.dt)
            if step % EVERY == 0:
                yield step * self.dt, self.noisy(x.ravel()[::2], step)


def lorenz_twin(n: int, steps: int) -> tuple[Twin]:
    x = 8 + np.random.default_rng(0).standard_normal(min(n, 1000))
    for _ in range(100):
        x = rk4(lorenz96, x, 0.05)
    return (Twin(lorenz96, x, steps, 0.01, 1.0, n // len(x)),)


def scalar_twin(model: Callable[..., Any]) -> tuple[Twin]:
    return (Twin(model, 0.5 + 0.3 * WAVES, 200, 0.2, 0.05),)


def water_twin() -> tuple[Twin]:
    fields = np.stack([1 + 0.1 * WAVES, 0.1 * U, 0.1 * V])[:, ::2, ::2]
    return (Twin(shallow_water, fields, 100, 0.2, 0.01),)
