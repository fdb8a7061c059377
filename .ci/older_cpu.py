"""Runs the core and compiled models on an emulated processor, given its best instruction set."""

import sys

import numpy as np

import berru
from berru import _cli, _core

assert _core.instruction_set == sys.argv[1], _core.instruction_set
assert _cli.main(["demo"]) == 0

rates = np.linspace(0.5, 1.5, 20)
decay = berru.ODE(lambda t, x, p: -np.exp(p[0]) * rates * x, np.ones(20), [1.0])
sens = berru.sensitivities(decay, [0.0], order=3)
np.testing.assert_allclose(sens.first[:, 0], -rates * np.exp(-rates), rtol=1e-6)
