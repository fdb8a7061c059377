"""One traced function of a model, and the functions that its derivatives need."""

from collections.abc import Sequence

from .._graph.node import Node, concatenate, part, rewritten, variable
from .._graph.reverse import pullback
from .._graph.taylor import series
from .._jit import Function

LANES = 8
"""Directions in one evaluation: a vector register's worth."""


class Stage:
    """`output` as a function of the `fixed` inputs, such as time, and then the `varying` ones."""

    def __init__(self, fixed: Sequence[Node], varying: Sequence[Node], output: Node) -> None:
        self.fixed, self.varying, self.output = tuple(fixed), tuple(varying), output
        self._expansions = {0: self}
        self._functions: dict[tuple[str, int], Function] = {}

    def expanded(self, order: int) -> "Stage":
        """On Taylor series: each varying input, and the output, holds coefficients 0 to `order`."""
        if order not in self._expansions:
            stacks = [variable((order + 1) * x.size) for x in self.varying]
            parts = {
                x: [part(stack, k * x.size, x.size) for k in range(order + 1)]
                for x, stack in zip(self.varying, stacks, strict=True)
            }
            (higher,) = series([self.output], {x: own[1:] for x, own in parts.items()}, order)
            stacked = concatenate([self.output, *higher], [self.output.size] * (order + 1))
            (output,) = rewritten([stacked], {x: own[0] for x, own in parts.items()})
            self._expansions[order] = Stage(self.fixed, stacks, output)
        return self._expansions[order]

    def function(self, lanes: int = 1) -> Function:
        if (key := ("function", lanes)) not in self._functions:
            self._functions[key] = Function([*self.fixed, *self.varying], [self.output], lanes)
        return self._functions[key]

    def adjoint(self, lanes: int = 1) -> Function:
        """From the inputs and weights on the output, to the gradient in each varying input."""
        if (key := ("adjoint", lanes)) not in self._functions:
            weights = variable(self.output.size)
            gradients = pullback(self.output, weights, self.varying)
            self._functions[key] = Function([*self.fixed, *self.varying, weights], gradients, lanes)
        return self._functions[key]
