"""Calibration against NIST's certified regressions and the alpha-pinene kinetics."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import berru


def rational(b, x, degree):
    below = 1 + sum(b[degree + k] * x**k for k in range(1, degree + 1))
    return sum(b[k] * x**k for k in range(degree + 1)) / below


def wave(cosine, sine, x, period):
    return cosine * np.cos(2 * np.pi * x / period) + sine * np.sin(2 * np.pi * x / period)


def peak(height, centre, width, x):
    return height * np.exp(-((x - centre) ** 2) / width**2)


NIST = {
    "BoxBOD": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Chwirut2": lambda b, x: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": lambda b, x: (
        b[0] + wave(b[1], b[2], x, 12) + wave(b[4], b[5], x, b[3]) + wave(b[7], b[8], x, b[6])
    ),
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": lambda b, x: b[0] * np.exp(-b[1] * x) + peak(*b[2:5], x) + peak(*b[5:8], x),
    "Hahn1": lambda b, x: rational(b, x, 3),
    "Kirby2": lambda b, x: rational(b, x, 2),
    "Lanczos3": lambda b, x: sum(b[k] * np.exp(-b[k + 1] * x) for k in (0, 2, 4)),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH17": lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1a": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Rat42": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)),
}


def read_nist(shared, name):
    """x, y, and the rows: two starts, the parameters and their standard deviations."""
    path = shared / "data" / "calibration" / "nist" / f"{name}.dat"
    rows = re.findall(r"^\s*b\d+ =(.*)$", path.read_text(), re.MULTILINE)
    y, x = np.loadtxt(path, skiprows=60).T
    return x, y, np.loadtxt(rows).T


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST)
def test_nist(shared, name, start):
    x, y, table = read_nist(shared, name)
    fit = berru.calibrate(lambda b: NIST[name](b, x), None, y, start=table[start])
    assert_allclose(fit.parameters.mean, table[2], rtol=5e-7)
    assert_allclose(fit.parameters.std, table[3], rtol=5e-5)
    assert fit.p_value is None
    assert fit.dof == len(y) - table.shape[1]
    assert fit.unidentified == []


@pytest.mark.parametrize("start", [0, 1])
def test_boxbod_as_an_ode(shared, start):
    times, demand, table = read_nist(shared, "BoxBOD")
    model = berru.ODE(lambda t, x, b: b[1] * (b[0] - x), [0.0], [1.0])
    fit = berru.calibrate(berru.Experiment(model, {0: (times, demand, None)}), start=table[start])
    assert_allclose(fit.parameters.mean, table[2], rtol=1e-6)
    assert_allclose(fit.parameters.std, table[3], rtol=5e-5)
    assert fit.noise["0"] == pytest.approx((17.088072423, 0, 1), rel=1e-6)


@pytest.mark.parametrize("positive", [(), range(5)])
def test_alpha_pinene(shared, positive):
    path = shared / "data" / "calibration" / "alpha_pinene.csv"
    table = np.loadtxt(path, delimiter=",", skiprows=2)

    def kinetics(t, x, k):
        return [
            -(k[0] + k[1]) * x[0],
            k[0] * x[0],
            k[1] * x[0] - (k[2] + k[3]) * x[2] + k[4] * x[4],
            k[2] * x[2],
            k[3] * x[2] - k[4] * x[4],
        ]

    model = berru.ODE(kinetics, [100.0, 0, 0, 0, 0], table[:, 0])
    measured = berru.Estimate(table[:, 1:], std=1.0)
    fit = berru.calibrate(model, None, measured, start=np.full(5, 1e-4), positive=positive)
    assert fit.chi2 == pytest.approx(19.872167, abs=2e-6)
