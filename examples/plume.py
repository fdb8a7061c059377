"""Where a pollutant was released, from ten probes downstream. The data are synthetic.

A steady current carries two puffs through a periodic basin, and spreads them. The background has
one puff, in the wrong place. 4D-Var recovers the initial field wherever the water later passed a
probe, and its uncertainty shows where that was.

    python examples/plume.py plume.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import berru

SHAPE = 32, 48
CURRENT, DIFFUSIVITY, DT, NOISE = 1.0, 0.05, 0.5, 0.02  # Lengths are in cells.
TIMES = np.arange(2.0, 27, 2)
PROBE_ROWS, PROBE_COLUMN = np.arange(7, 26, 2), 32
ROWS, COLUMNS = np.indices(SHAPE)


def transport(t, c, p):
    east, west = np.roll(c, -1, axis=1), np.roll(c, 1, axis=1)
    laplacian = east + west + np.roll(c, 1, axis=0) + np.roll(c, -1, axis=0) - 4 * c
    return DIFFUSIVITY * laplacian - CURRENT * (east - west) / 2


def puff(row, column, radius):
    return np.exp(-((ROWS - row) ** 2 + (COLUMNS - column) ** 2) / (2 * radius**2))


def main(path):
    rng = np.random.default_rng(0)
    truth = puff(12, 14, 3.5) + 0.7 * puff(21, 24, 3)
    fields = berru.ODE(transport, truth, TIMES, dt=DT)().reshape(len(TIMES), -1)
    probes = np.ravel_multi_index((PROBE_ROWS, PROBE_COLUMN), SHAPE)
    observations = [
        berru.Observation(t, berru.Estimate(rng.normal(c[probes], NOISE), std=NOISE), index=probes)
        for t, c in zip(TIMES, fields, strict=True)
    ]
    background = berru.Estimate.from_diffusion(
        0.6 * puff(16, 18, 4), std=0.2, length=4, periodic=True
    )
    analysis = berru.FourDVar(transport, background, observations, dt=DT).solve()
    print(analysis)

    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    shown = {"Truth": truth, "Background": background.mean, "Analysis": analysis.state.mean}
    for axes, (title, field) in zip(panels, shown.items(), strict=False):
        image = axes.imshow(field, origin="lower", vmin=0, vmax=1, cmap="Blues")
        axes.set(title=title)
        figure.colorbar(image, label="Concentration")
    image = panels[3].imshow(analysis.state.std, origin="lower", vmin=0, cmap="Oranges")
    panels[3].set(title="Uncertainty of the analysis")
    figure.colorbar(image, label="Standard deviation")
    for axes in panels:
        axes.plot(np.full(len(probes), PROBE_COLUMN), PROBE_ROWS, "k.")
    figure.suptitle("A synthetic release at t = 0, from probes (dots) in a current to the right")
    figure.savefig(path)
    return analysis, background, truth


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "plume.png")
