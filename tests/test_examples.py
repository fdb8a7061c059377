import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import expn

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(tmp_path):
    def run(name):
        script, plot = runpy.run_path(str(EXAMPLES / f"{name}.py")), tmp_path / "plot.png"
        returned = script["main"](plot)
        assert plot.read_bytes().startswith(b"\x89PNG")
        return script, returned

    return run


def deviations(estimate, truth):
    return np.abs(estimate.mean - truth) / estimate.std


def test_reactor(run):
    script, (result, truth) = run("reactor")
    options = {"t_eval": script["TIMES"], "args": (script["TRUTH"],), "rtol": 1e-9, "atol": 1e-9}
    reference = solve_ivp(script["kinetics"], (0, 60), [1, 0, *[1] * 6], "LSODA", **options)
    np.testing.assert_allclose(truth, reference.y[0], 1e-6)
    assert deviations(result.parameters, list(script["TRUTH"].values())).max() < 3
    assert (np.abs(result.responses.mean - truth) <= 3 * result.responses.std + 1e-12).all()
    assert result.responses.std[-1] < 0.7 * result.computed.std[-1]
    assert not result.warnings


def test_battery(run):
    script, (result, prediction, truth) = run("battery")
    assert deviations(result.parameters, list(script["TRUTH"].values())).max() < 3
    assert (result.parameters.std < 0.03 * result.parameters.mean).all()
    assert deviations(prediction, truth).max() < 4
    assert prediction.std[::2].max() < script["NOISE"]["voltage"]
    noise = np.reshape([sensor.std for sensor in result.noise.values()], (3, 2))
    np.testing.assert_allclose(noise, [list(script["NOISE"].values())] * 3, 0.35)


def test_slab(run, capsys):
    script, findings = run("slab")
    count = script["count"]({"source": 2, "attenuation": 0.5}, 0.4)
    assert count == pytest.approx(2 * (1 - expn(2, 0.2)), 1e-6)

    thin, thick = findings["Thin"], findings["Thick"]
    mode, std = thin.result.parameters["thickness"]
    assert abs(mode - 0.4) < 2 * std < 0.04
    assert 0.35 < thin.low < 0.4 < thin.high < 0.45
    assert 2 < thick.low < 20
    assert thick.high == np.inf
    assert "only that it is thicker" in capsys.readouterr().out
