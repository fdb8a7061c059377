"""A small second-order case, with synthetic measurements: a wind turbine that may be misaligned."""

import numpy as np

from ._assimilation import adjust, assimilate
from ._display import Table, as_text, values_with_std
from ._estimate import Estimate
from ._names import Axis
from ._posterior import Posterior
from ._sensitivities import Sensitivities

RESPONSES = ("power at 6 m/s", "power at 8 m/s", "power at 10 m/s", "realigned, at 10 m/s")
TRUE_COEFFICIENT, TRUE_YAW = 0.462, 0.16

_AIR_DENSITY, _ROTOR_AREA = 1.225, 5000.0
_WIND_POWER = _AIR_DENSITY * _ROTOR_AREA * np.array([6.0, 8, 10, 10]) ** 3 / 2 / 1e3
_YAWED = np.array([1.0, 1, 1, 0])

TRUE_POWER = _WIND_POWER * TRUE_COEFFICIENT * np.cos(_YAWED * TRUE_YAW) ** 3

_INTRODUCTION = """\
A wind turbine's power, in kW, is  P = Cp (rho A v^3 / 2) cos^3(yaw).
Its power coefficient Cp and its yaw error, in radians, are uncertain. Three synthetic
measurements calibrate them, and predict the power once the rotor is realigned."""


def posteriors() -> tuple[Posterior, Posterior]:
    """The results at first and at second order."""
    prior = Estimate({"power coefficient": 0.46, "yaw error": 0.0}, std=[0.02, 0.12])
    power = _WIND_POWER * prior["power coefficient"].mean
    first = np.column_stack([_WIND_POWER, np.zeros(4)])
    second = np.zeros((4, 2, 2))
    second[:, 1, 1] = -3 * power * _YAWED
    sens = Sensitivities(power, first, second, responses=RESPONSES)

    readings = TRUE_POWER[:3] * np.random.default_rng(0).normal(1, 0.01, 3)
    measured = Estimate(readings, rel_std=0.01, names=RESPONSES[:3])
    return adjust(sens, prior, measured), assimilate(sens, prior, measured)


def demo_text() -> str:
    linear, quadratic = posteriors()
    predictions = [posterior.responses[RESPONSES[-1]] for posterior in (linear, quadratic)]
    misses = [abs(mean - TRUE_POWER[-1]) / std for mean, std in predictions]
    columns = values_with_std("realigned power", *zip(*predictions, strict=True))
    columns.append(("error / std", [f"{miss:.1f}" for miss in misses]))
    comparison = Table.of(Axis(2, ("first order", "second order"), ""), columns, "method")
    lesson = (
        f"The true realigned power is {TRUE_POWER[-1]:.1f} kW. At zero yaw its slope is zero,\n"
        f"so first order blames the lost power on Cp, and misses by {misses[0]:.1f} standard "
        "deviations.\nSecond order sees that any yaw error costs power."
    )
    return as_text([_INTRODUCTION, quadratic.summary(), comparison, lesson])
