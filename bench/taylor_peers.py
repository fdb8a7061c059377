"""All derivatives to order 4 in JAX and CasADi, from Taylor series along integer directions.

That takes C(n + 3, 4) series where nested Jacobians take n^4 tangents. Each job compiles on its
first call.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

import berru
from berru import _core
from harness import Job
from systems import System, rk4

ORDER = 4


def interpolation(n: int) -> tuple[np.ndarray, Callable[[np.ndarray], list[np.ndarray]]]:
    """Directions (d, n), and the map from derivatives along them (order, m, d) to packed ones."""
    tuples = berru.packed_indices(n, ORDER)
    directions = np.eye(n)[tuples].sum(axis=1)
    place = {tuple(row): i for i, row in enumerate(tuples.tolist())}
    solvers = []
    for k in range(1, ORDER + 1):
        indices = berru.packed_indices(n, k)
        chosen = [place[(row[0],) * (ORDER - k) + tuple(row)] for row in indices.tolist()]
        counts = np.eye(n, dtype=int)[indices].sum(axis=1)
        orderings = math.factorial(k) / np.array([1, 1, 2, 6, 24])[counts].prod(axis=1)
        along = scipy.sparse.csc_array(directions[chosen])
        monomials = math.prod(along[:, column] for column in indices.T)
        solvers.append((chosen, splu(scipy.sparse.csc_array(monomials * orderings))))

    def packed(series: np.ndarray) -> list[np.ndarray]:
        return [lu.solve(series[k].T[chosen]).T for k, (chosen, lu) in enumerate(solvers)]

    return directions, packed


def load_jax() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def jax_rk4(slope: Callable[[Any], Any], x: Any, dt: float) -> Any:
    """A loop over the stages. Unrolled, XLA fuses them and computes each several times over."""
    jax = load_jax()

    def stage(carried: Any, weights: Any) -> tuple[Any, None]:
        probe, total = carried
        k = slope(probe)
        probe = jax.tree.map(lambda a, b: a + weights[0] * b, x, k)
        return (probe, jax.tree.map(lambda a, b: a + weights[1] * b, total, k)), None

    weights = dt * np.array([[1 / 2, 1 / 2, 1, 0], [1 / 6, 1 / 3, 1 / 3, 1 / 6]]).T
    return jax.lax.scan(stage, (x, x), weights)[0][1]


def jax_jet(system: System) -> Job:
    """`jet` has no rule for `scan`, so the loop carries the series and `jet` takes each slope."""
    jax = load_jax()
    from jax.experimental.jet import jet

    jnp = jax.numpy
    directions, packed = interpolation(len(system.p))

    def rhs(x: Any, p: Any) -> Any:
        return jnp.asarray(system.rhs(x, p, jnp))

    def along(p: Any, direction: Any) -> Any:
        line = [direction] + [jnp.zeros_like(p)] * (ORDER - 1)

        def slope(series: list[Any]) -> list[Any]:
            value, higher = jet(rhs, (series[0], p), (series[1:], line))
            return [value, *higher]

        def step(_: Any, series: list[Any]) -> list[Any]:
            return jax_rk4(slope, series, system.dt)

        start = [jnp.asarray(system.x0)] + [jnp.zeros(len(system.x0))] * ORDER
        return jnp.stack(jax.lax.fori_loop(0, system.steps, step, start)[1:])

    run = jax.jit(jax.vmap(along, (None, 0), 2))
    return lambda: packed(np.asarray(run(system.p, directions)))


def casadi_compiled(system: System) -> Job:
    """One step of the series as scalar expressions, compiled to C and mapped over threads."""
    import casadi as ca

    m, n = len(system.x0), len(system.p)
    directions, packed = interpolation(n)

    @cache
    def build() -> Any:
        t, x, line = ca.SX.sym("t"), ca.SX.sym("x", m * (ORDER + 1)), ca.SX.sym("line", 2 * n)
        curve = sum(x[k * m : (k + 1) * m] * t**k / math.factorial(k) for k in range(ORDER + 1))
        slopes = system.rhs(ca.vertsplit(curve), line[:n] + t * line[n:], ca)
        terms = [ca.vertcat(*slopes)]
        for _ in range(ORDER):
            terms.append(ca.jtimes(terms[-1], t, 1))
        slope = ca.Function("slope", [x, line], [ca.cse(ca.substitute(ca.vertcat(*terms), t, 0))])
        flags = ["-O3", "-march=native", "-ffast-math"]
        options = {"jit": True, "compiler": "shell", "jit_options": {"flags": flags}}
        step = ca.Function(
            "step", [x, line], [rk4(lambda y: slope(y, line), x, system.dt)], options
        )
        start, constants = np.pad(system.x0, (0, m * ORDER)), ca.MX.sym("line", 2 * n)
        end = step.fold(system.steps)(start, ca.repmat(constants, 1, system.steps))
        run = ca.Function("run", [constants], [end[m:]])
        return run.map(len(directions), "thread", _core.thread_count())

    def job() -> list[np.ndarray]:
        lines = np.hstack([np.broadcast_to(system.p, directions.shape), directions]).T
        return packed(build()(lines).full().reshape(ORDER, m, -1))

    return job
