"""A reactor transient: point kinetics with thermal feedback, on synthetic data.

A control rod adds reactivity, the power jumps, and the warming fuel holds it back. Power
readings from the first ten seconds narrow the prediction of the rest.

    python examples/reactor.py reactor.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import berru

DELAYED = 0.0065 * np.array([0.033, 0.219, 0.196, 0.395, 0.115, 0.042])  # Six precursor groups.
DECAY = np.array([0.0124, 0.0305, 0.111, 0.301, 1.14, 3.01])  # 1/s
GENERATION = 1e-4  # s
ROD = berru.Signal([0, 1, 2], [0, 0, 1], hold="linear")
TIMES = np.arange(0.5, 60.1, 0.5)

PRIOR = berru.Estimate(
    {"rod_worth": 2e-3, "feedback": 3e-5, "heating": 6.0, "cooling": 0.1},  # 1, 1/K, K/s, 1/s
    rel_std=[0.03, 0.06, 0.04, 0.06],
)
TRUTH = {"rod_worth": 2.05e-3, "feedback": 2.8e-5, "heating": 5.9, "cooling": 0.104}


def kinetics(t, x, p):
    """Power and precursors are relative to their steady values. Warming is in kelvin."""
    power, warming, precursors = x[0], x[1], x[2:]
    reactivity = p["rod_worth"] * ROD(t) - p["feedback"] * warming
    growth = (reactivity * power + DELAYED @ (precursors - power)) / GENERATION
    heat = p["heating"] * (power - 1) - p["cooling"] * warming
    return np.concatenate([[growth, heat], DECAY * (power - precursors)])


def main(path):
    model = berru.ODE(kinetics, [1, 0, 1, 1, 1, 1, 1, 1], TIMES, observe=lambda t, x, p: x[0])
    truth, early = model(TRUTH), np.flatnonzero((TIMES > 1) & (TIMES <= 10))
    readings = berru.Estimate(np.random.default_rng(0).normal(truth[early], 0.01), std=0.01)

    result = berru.assimilate(model, PRIOR, readings, observed=early, order=4)
    before, after = result.computed, result.responses
    print(result.parameters)
    print(f"\nchi2 = {result.chi2:.1f} for {result.dof} readings")
    for name, power in ("before", before), ("after", after):
        print(f"Power at 60 s, {name}: {power.mean[-1]:.3f} +- {power.std[-1]:.3f}")
    print(f"True power: {truth[-1]:.3f}")

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for name, power in ("Prior", before), ("With the readings", after):
        band = power.mean - 2 * power.std, power.mean + 2 * power.std
        axes.fill_between(TIMES, *band, alpha=0.4, label=f"{name}, 2 standard deviations")
    axes.plot(TIMES, truth, "k--", linewidth=1, label="Truth")
    axes.plot(TIMES[early], readings.mean, "k.", label="Synthetic readings")
    axes.set(xlabel="Time (s)", ylabel="Power / initial power", title="A rod withdrawal")
    axes.legend(loc="lower right")
    figure.savefig(path)
    return result, truth


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "reactor.png")
