"""An ODE's functions, traced, and compiled for each use."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ... import _core
from ..._arrays import Floats
from ..._errors import InputError
from ..._graph.node import constant, dependents, in_order, variable
from ..._graph.operations import JUMPS
from ..._names import Axis
from ..._tensor.base import MAX_ORDER
from ..._tracing import Argument, trace
from ..sparsity import JacobianPlan
from ..stage import LANES, Stage
from .settings import IMPLICIT
from .switches import SWITCHES, with_knots


class System:
    def __init__(
        self,
        rhs: Callable[..., Any],
        x0: Floats | Callable[..., Any],
        observe: Callable[..., Any] | None,
        parameters: Axis,
        span: tuple[float, float],
    ) -> None:
        p = Argument(variable(parameters.size), (parameters.size,), parameters.names)
        if callable(x0):
            traced = trace(x0, p, what="x0")
            start, shape = traced.node, traced.shape
        else:
            start, shape = constant(x0), x0.shape
        if not start.size:
            raise InputError("x0 is empty; an ODE needs at least one state.")
        self.shape, self.size = shape or (1,), start.size
        self.start, self.start_varies = Stage([], [p.node], start), callable(x0)

        t, inside, x = variable(1), variable(1), variable(self.size)
        arguments = Argument(t, ()), Argument(x, self.shape), p
        slope = trace(rhs, *arguments, what="rhs")
        squeezed = {tuple(n for n in s if n != 1) for s in (self.shape, (self.size,))}
        if slope.sensors or tuple(n for n in slope.shape if n != 1) not in squeezed:
            got = "a dict" if slope.sensors else f"shape {slope.shape}"
            raise InputError(f"rhs returns {got}; a state of shape {self.shape} needs that shape.")
        smooth, self.knots = with_knots(slope.node, t, inside, [x, p.node], span)
        self.rhs = Stage([t, inside], [x, p.node], smooth)

        seen = None if observe is None else trace(observe, *arguments, what="observe")
        self.observe = Stage([t, inside], [x, p.node], x if seen is None else seen.node)
        self.sensors = {} if seen is None else seen.sensors

        nodes = in_order([smooth])
        self.varies_in_time = t in nodes
        moving = {node.op for node in dependents(nodes, [x, p.node])}
        self.smooth_to = 0 if moving & JUMPS else 1 if moving & SWITCHES else MAX_ORDER
        """The highest order that no switch which moves with the parameters can spoil."""

    def lanes_for(self, directions: int, *, implicit: bool = False) -> int:
        """A large state fills the vector registers by itself, but lanes also share a factor."""
        few_states = self.size <= (2000 if directions > LANES // 2 else 200)
        return LANES if directions > 1 and (few_states or implicit) else 1

    def dynamics(
        self, method: str, order: int, lanes: int, *, adjoint: bool = False
    ) -> _core.Dynamics:
        """The system of the Taylor coefficients up to `order`."""
        rhs, observe = self.rhs.expanded(order), self.observe.expanded(order)
        implicit = method == IMPLICIT
        return _core.Dynamics(
            method,
            order + 1,
            rhs.function(lanes).kernel,
            observe.function(lanes).kernel,
            rhs.adjoint(lanes).kernel if adjoint else None,
            observe.adjoint(lanes).kernel if adjoint else None,
            self._jacobian.tangent.kernel if implicit else None,
            self._jacobian.sparsity if implicit else None,
        )

    def describe(self, element: int, lanes: int) -> str:
        """An element of a state with its Taylor coefficients and lanes, as a user would name it."""
        order, index = divmod(element // lanes, self.size)
        state = f"x[{', '.join(str(i) for i in np.unravel_index(index, self.shape))}]"
        return f"a derivative of order {order} of {state}" if order else state

    @cached_property
    def _jacobian(self) -> JacobianPlan:
        return JacobianPlan(self.rhs, self.rhs.varying[0])
