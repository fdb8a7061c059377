"""The two operations that the minimisers repeat, each in the way that suits the length."""

from collections.abc import Callable

from scipy.linalg.blas import daxpy, ddot

from .._arrays import Floats

Dot = Callable[[Floats, Floats], float]
Add = Callable[[Floats, Floats, int, float], object]
"""`add(x, y, len(x), a)` adds a x to the contiguous y."""

# BLAS has the cheapest calls, but from here it starts threads, which would fight the stepper's.
_THREADED = 10_000
_CHUNK = 8192


def arithmetic(size: int) -> tuple[Dot, Add]:
    return (ddot, daxpy) if 0 < size < _THREADED else (_dot, _add)


def _dot(x: Floats, y: Floats) -> float:
    return sum((ddot(x[i : i + _CHUNK], y[i : i + _CHUNK]) for i in range(0, len(x), _CHUNK)), 0.0)


def _add(x: Floats, y: Floats, size: int, factor: float) -> None:
    for i in range(0, size, _CHUNK):
        daxpy(x[i : i + _CHUNK], y[i : i + _CHUNK], a=factor)
