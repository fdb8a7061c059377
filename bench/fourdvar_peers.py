"""4D-Var in JAX, with `jit` and `lax.scan`: as users write it, and with adjoints by hand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fourdvar_twins import DIFFUSION, EVERY, GROWTH, Twin, U, V, lorenz96, rk4, transport
from harness import Job


def imported_jax() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def compiled(twin: Twin, rhs: Callable[[Any], Any], checkpoint: str) -> Callable[[Any], Any]:
    """The cost and its gradient. `checkpoint` is "none", "rhs" or "step"."""
    jax = imported_jax()

    def recomputed(function: Callable[..., Any], level: str) -> Any:
        return jax.checkpoint(function, prevent_cse=False) if checkpoint == level else function

    slope = recomputed(rhs, "rhs")
    step = recomputed(lambda x, _: (rk4(slope, x, twin.dt), None), "step")

    def interval(x: Any, y: Any) -> tuple[Any, Any]:
        x, _ = jax.lax.scan(step, x, length=EVERY)
        return x, ((x.ravel()[::2] - y) ** 2).sum()

    def cost(x: Any, background: Any, measured: Any) -> Any:
        squares = ((x - background) ** 2).sum() + jax.lax.scan(interval, x, measured)[1].sum()
        return squares / (2 * twin.noise**2)

    both = jax.jit(jax.value_and_grad(cost))
    data = jax.device_put((twin.background(), np.array([y for _, y in twin.measurements()])))
    return lambda x: [np.asarray(part) for part in both(x, *data)]


def as_users_write_it(twin: Twin, checkpoint: str) -> Callable[[Any], Any]:
    return compiled(twin, partial(twin.model, xp=imported_jax().numpy), checkpoint)


def jax_plain(twin: Twin, checkpoint: str) -> Job:
    return partial(as_users_write_it(twin, checkpoint), twin.trial())


def jax_by_hand(twin: Twin, checkpoint: str) -> Job:
    """Slices of one padded copy replace the rolls, behind a barrier that limits fusion."""
    jax = imported_jax()

    def line(x: Any) -> tuple[Any, ...]:
        halo = jax.lax.optimization_barrier(jax.numpy.concatenate([x[-2:], x, x[:2]]))
        return halo[:-4], halo[1:-3], halo[3:-1], halo[4:]

    def plane(x: Any) -> tuple[Any, ...]:
        halo = jax.lax.optimization_barrier(jax.numpy.pad(x, 1, mode="wrap"))
        return halo[1:-1, 2:], halo[1:-1, :-2], halo[2:, 1:-1], halo[:-2, 1:-1]

    def lorenz(x: Any) -> Any:
        back2, back1, on1, _ = line(x)
        return (on1 - back2) * back1 - x + 8

    def lorenz_adjoint(x: Any, w: Any) -> tuple[Any]:
        (back2, back1, on1, on2), (_, w_back1, w_on1, w_on2) = line(x), line(w)
        return (w_back1 * back2 - w_on2 * on1 + w_on1 * (on2 - back1) - w,)

    def advection(c: Any) -> Any:
        return transport(c, *plane(c))

    def advection_adjoint(c: Any, w: Any) -> tuple[Any]:
        east, west, north, south = plane(w)
        return (
            west * (DIFFUSION - np.roll(U, 1, 1) / 2)
            + east * (DIFFUSION + np.roll(U, -1, 1) / 2)
            + south * (DIFFUSION - np.roll(V, 1, 0) / 2)
            + north * (DIFFUSION + np.roll(V, -1, 0) / 2)
            + w * (GROWTH * (1 - 2 * c) - 4 * DIFFUSION),
        )

    is_lorenz = twin.model is lorenz96
    forward, adjoint = (lorenz, lorenz_adjoint) if is_lorenz else (advection, advection_adjoint)
    rhs = jax.custom_vjp(forward)
    rhs.defvjp(lambda x: (forward(x), x), adjoint)
    return partial(compiled(twin, rhs, checkpoint), twin.trial())
