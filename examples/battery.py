"""A battery with two RC pairs and a temperature, on synthetic data.

It is calibrated on three drive cycles, with the noise of both sensors unknown, and then predicts
a fourth.

    python examples/battery.py battery.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import berru

CHARGE = 5 * 3600  # A s
TIMES = np.arange(2.5, 1200, 5)
NOISE = {"voltage": 2e-3, "warming": 0.05}  # V, K

# Ohms, seconds, J/K and W/K.
NAMES = ["R0", "R1", "tau1", "R2", "tau2", "heat_capacity", "cooling"]
TRUTH = dict(zip(NAMES, [0.021, 0.012, 14, 0.018, 170, 85, 0.22], strict=True))
START = dict(zip(NAMES, [0.01, 0.02, 5, 0.01, 100, 50, 0.1], strict=True))


def battery(current):
    def ohmic(t, warming, p):
        return current(t) * p["R0"] * np.exp(-0.02 * warming)

    def rhs(t, x, p):
        _, fast, slow, warming = x
        heat = current(t) * (ohmic(t, warming, p) + fast + slow)
        return [
            -current(t) / CHARGE,
            (current(t) * p["R1"] - fast) / p["tau1"],
            (current(t) * p["R2"] - slow) / p["tau2"],
            (heat - p["cooling"] * warming) / p["heat_capacity"],
        ]

    def sensors(t, x, p):
        charge, fast, slow, warming = x
        open_circuit = 3.4 + 0.75 * charge - 0.4 * np.exp(-12 * charge)
        return {"voltage": open_circuit - ohmic(t, warming, p) - fast - slow, "warming": warming}

    return berru.ODE(rhs, [0.95, 0, 0, 0], TIMES, observe=sensors)


def drive_cycle(rng, seconds, peak):
    """A current in amperes that changes every so many seconds. Braking makes it negative."""
    knots = np.arange(0, TIMES[-1], seconds)
    return berru.Signal(knots, peak * rng.uniform(-0.3, 1, len(knots)), hold="previous")


def experiment(rng, name, model):
    voltage, warming = model(TRUTH).reshape(-1, 2).T
    sensors = {
        "voltage": (TIMES, rng.normal(voltage, NOISE["voltage"]), None),
        "warming": (TIMES[::6], rng.normal(warming[::6], NOISE["warming"]), None),
    }
    return berru.Experiment(model, sensors, name=name)


def main(path):
    rng = np.random.default_rng(0)
    cycles = {"town": (10, 8), "country": (60, 10), "motorway": (200, 12)}
    runs = [experiment(rng, name, battery(drive_cycle(rng, *c))) for name, c in cycles.items()]
    result = berru.calibrate(runs, None, start=START, positive=NAMES)
    print(result.parameters, *result.warnings, sep="\n")

    fourth = battery(drive_cycle(rng, 40, 14))
    prediction, truth = result.predict(fourth), fourth(TRUTH)
    mean, std, true = (a.reshape(-1, 2).T for a in (prediction.mean, prediction.std, truth))
    print(
        f"\nPeak warming on the fourth cycle: {mean[1].max():.2f} K (true: {true[1].max():.2f} K)"
    )

    figure = Figure((10, 6), layout="constrained")
    figure.suptitle("A fourth drive cycle, predicted from three synthetic ones")
    rows = figure.subplots(2, 2, sharex=True)
    for i, (label, unit) in enumerate([("Voltage", "V"), ("Warming", "K")]):
        whole, error = rows[i]
        whole.plot(TIMES, mean[i], label="Predicted")
        whole.plot(TIMES, true[i], "k--", linewidth=1, label="Truth")
        error.fill_between(TIMES, -2e3 * std[i], 2e3 * std[i], alpha=0.4, label="2 std")
        error.plot(TIMES, 1e3 * (true[i] - mean[i]), "k--", linewidth=1, label="Truth")
        whole.set(ylabel=f"{label} ({unit})")
        error.set(ylabel=f"Less the prediction (m{unit})")
    for axes in rows[1]:
        axes.set(xlabel="Time (s)")
        axes.legend()
    figure.savefig(path)
    return result, prediction, truth


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "battery.png")
