"""Newton's method for `residual(u, p) = 0`, with tests that do not depend on units."""

import numpy as np

from .. import _core
from .._arrays import Floats
from .._graph.linear import added, applied
from .._graph.node import Node, broadcast, elementwise, in_order, matvec, solve, zeros
from .._graph.operations import BRANCHES, RULES
from .._inputs import entry
from .._jit import Function
from .lanes import from_lanes, in_every_lane, to_lanes
from .model import ModelError
from .sparsity import JacobianPlan
from .stage import LANES, Stage

_MOST_ITERATIONS = 100

# A step counts as rounding if it is within this many times the estimate of that.
_ROUNDING = 16 * np.finfo(float).eps


class Equations:
    """The compiled functions that Newton's method needs, for a stage of (u, p)."""

    def __init__(self, residual: Stage, shape: tuple[int, ...]) -> None:
        u = residual.varying[0]
        self.residual, self.shape = residual, shape
        self.plan = JacobianPlan(residual, u)
        self.rounding = Function(residual.varying, [_rounding(residual.output, u)])
        # Patterns of rounding errors: one that adds up, and some that do not.
        self.signs = np.random.default_rng(0).uniform(-1, 1, (LANES, u.size))
        self.signs[0] = 1


class Root:
    """The solution `u`, reached by damped steps from a guess, and the Jacobian's factors there.

    It has converged when no unknown's step is larger than rounding in the residual would cause.
    """

    def __init__(self, equations: Equations, guess: Floats, p: Floats) -> None:
        self._equations, self.u, self.p = equations, guess, p
        self._jacobian = _core.Jacobian(equations.plan.tangent.kernel, equations.plan.sparsity)
        residual = self._residual(guess)
        if not (finite := np.isfinite(residual)).all():
            bad = np.argmin(finite)
            raise ModelError(
                f"{self._called('residual', bad)} is {residual[bad]} at the guess; "
                "it must be finite there."
            )
        step = self._newton_step(residual, "at the guess")
        for iteration in range(1, _MOST_ITERATIONS + 1):
            self._noise = self._rounding_in_u()
            tolerance = np.abs(self._noise).max(axis=0) + _ROUNDING * np.abs(self.u)
            if (np.abs(step) <= tolerance).all():
                self._require_regular(np.zeros_like(self._noise))
                self.u = self.u - step
                return
            residual = self._advance(step, tolerance)
            step = self._newton_step(residual, f"after {iteration} Newton steps")
        raise self._failure(f"in {_MOST_ITERATIONS} steps", step, tolerance)

    def solve(self, rows: Floats, *, transposed: bool = False) -> Floats:
        """J^-1 or J^-T times a vector, or times each row of a matrix."""
        out = np.array(rows)
        self._jacobian.solve(np.atleast_2d(out).T, transposed)
        return out

    def require_smooth(self) -> None:
        """At a double root the Jacobian is not quite singular, but changes within rounding of u."""
        self._require_regular(self._noise)

    def _newton_step(self, residual: Floats, when: str) -> Floats:
        self._jacobian.evaluate([self.u, self.p])
        if self._jacobian.factor(0.0, 1.0) and np.isfinite(step := self.solve(residual)).all():
            return step
        raise ModelError(
            f"The Jacobian of residual is singular or not finite {when}. Check that the equations "
            "determine every unknown, or start from another guess."
        )

    def _residual(self, u: Floats) -> Floats:
        return self._equations.residual.function()(u, self.p)[0][0]

    def _rounding_in_u(self) -> Floats:
        """Some changes in u, as rows, that rounding in the residual could cause."""
        sizes = np.nan_to_num(self._equations.rounding(self.u, self.p)[0], posinf=0.0)
        return self.solve(_ROUNDING * sizes * self._equations.signs)

    def _advance(self, step: Floats, tolerance: Floats) -> Floats:
        """Halves the step until the next, with the same factors, is shorter. Gives the residual.

        Unlike a norm of the residual, that test is the same however the equations are scaled.
        """
        weights = _floored(np.maximum(np.abs(self.u), np.abs(step)))

        def length(change: Floats) -> float:
            return float(np.sqrt(np.sum(((np.abs(change) - tolerance).clip(0) / weights) ** 2)))

        fraction, full = 1.0, length(step)
        with np.errstate(all="ignore"):
            while fraction > 1e-30 and ((trial := self.u - fraction * step) != self.u).any():
                residual = self._residual(trial)
                if length(self.solve(residual)) <= (1 - fraction / 4) * full:
                    self.u = trial
                    return residual
                fraction /= 2
        raise self._failure("because no step brings it nearer", step, tolerance)

    def _require_regular(self, shifts: Floats) -> None:
        """The factors must undo the Jacobian at `u + shifts`, even along the weakest changes."""
        noise, tangent = self._noise, self._equations.plan.tangent
        (images,) = tangent(to_lanes(self.u + shifts), in_every_lane(self.p), to_lanes(noise))
        errors = np.abs(self.solve(from_lanes(images, LANES)) - noise)
        if len(bad := np.argwhere(errors > 0.25 * _floored(np.abs(noise).max(axis=0)))):
            raise ModelError(
                "The Jacobian of residual is singular to within rounding, or jumps, at the "
                f"solution: the equations do not determine how {self._called('u', bad[0, 1])} "
                "changes. A boundary condition or a constraint may be missing."
            )

    def _failure(self, why: str, step: Floats, tolerance: Floats) -> ModelError:
        worst = np.argmax((np.abs(step) - tolerance) / _floored(np.abs(self.u) + np.abs(step)))
        return ModelError(
            f"Newton's method did not converge {why}: {self._called('u', worst)} is "
            f"{self.u[worst]:.6g}, and its next step is {-step[worst]:.3g}. There may be no "
            "solution at these parameters, or one with a singular Jacobian. Try a closer guess."
        )

    def _called(self, name: str, index: np.integer) -> str:
        return entry(name, np.unravel_index(index, self._equations.shape))


def _floored(sizes: Floats) -> Floats:
    """An unknown that should be 0 holds only the rounding of the others."""
    return np.maximum(sizes, max(1e-10 * sizes.max(), np.finfo(float).tiny))


def _rounding(output: Node, u: Node) -> Node:
    """A running bound on the output's rounding error, in units of the machine epsilon."""

    def size(x: Node | float) -> Node:
        return elementwise("absolute", x)

    bounds = {u: size(u)}
    for y in in_order([output]):
        known = [bounds.get(x) for x in y.args]
        terms: list[Node | None] = []
        if y.op == "matvec" and known[0]:
            terms = [matvec(abs(y.detail), known[0])]
        elif y.op in ("gather", "sum") and any(known):
            terms = [applied(y, known)]
        elif y.op == "lu" and known[0]:
            bounds[y] = known[0]
        elif y.op == "solve" and any(known):
            carried = known[1] and size(solve(y.args[0].args[0], known[1], transposed=y.detail))
            terms = [size(y), carried]
        elif y.op in RULES and any(known):
            terms = [size(y)]
            for bound, partial in zip(known, RULES[y.op](y, *y.args), strict=True):
                if bound and partial is not None:
                    pair = (partial, bound) if y.op in BRANCHES else (bound, partial)
                    terms.append(size(elementwise("scale", *pair)))
        if total := added(terms):
            bounds[y] = broadcast(total, y.size)
    return bounds.get(output) or zeros(output.size)
