"""An ODE's derivatives at one point: those of one fixed sequence of steps."""

from ..._arrays import Floats
from ..._dense import product
from ..model import Local
from .integrator import Integrator, Run


class LocalODE(Local):
    """`value` and the transposed `jacobian` are given if choosing the steps has found them."""

    def __init__(
        self,
        integrator: Integrator,
        run: Run,
        value: Floats | None = None,
        jacobian: Floats | None = None,
    ) -> None:
        self._integrator, self._run = integrator, run
        self._value, self._jacobian = value, jacobian

    @property
    def value(self) -> Floats:
        if self._value is None:
            self._value = self._integrator.value(self._run.p)
        return self._value

    def series(self, directions: Floats, order: int) -> Floats:
        if order == 1 and self._jacobian is not None:
            return product(directions, self._jacobian)[None]
        coefficients = self._integrator.series(self._run, directions, order)
        self._value = coefficients[0, 0].copy()
        return coefficients[1:]

    def gradients(self, weights: Floats) -> Floats:
        self._value, gradients = self._integrator.adjoint(self._run, weights)
        return gradients

    def curvatures(self, weights: Floats, directions: Floats) -> Floats:
        return self._integrator.adjoint(self._run, weights[None], directions)[1]
