"""The thickness of a slab that emits gamma rays, from a detector's count. The data are synthetic.

Rays from deep in a thick slab never get out, so the count levels off. It measures a thin slab, and
gives only a lower limit for a thick one, however precise it is.

    python examples/slab.py slab.png
"""

import sys
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import berru

# The source includes the detector's efficiency and counting time. Lengths are in centimetres.
MATERIAL = berru.Estimate({"source": 4e5, "attenuation": 0.5}, rel_std=[0.02, 0.01])
TRUE_MATERIAL = {"source": 4.05e5, "attenuation": 0.498}
GUESS = berru.Estimate({"thickness": 3.0}, rel_std=1.5)  # Log-normal: within a factor of 4.5.
GRID = np.geomspace(0.03, 60, 600)

NODES, WEIGHTS = np.polynomial.legendre.leggauss(32)
COSINES = (NODES + 1) / 2


class Finding(NamedTuple):
    result: berru.Posterior
    low: float
    high: float


def count(p, thickness):
    """The uncollided flux at the surface, S (1 - E2(mu a)) / (2 mu), by quadrature over angle."""
    depth = p["attenuation"] * thickness
    return p["source"] / (2 * p["attenuation"]) * ((1 - np.exp(-depth / COSINES)) @ WEIGHTS / 2)


def infer(counted, curve):
    result = berru.calibrate(
        lambda p: count(p, p["thickness"]),
        berru.Estimate.concatenate([GUESS, MATERIAL]),
        berru.Estimate([counted], std=counted**0.5),
        positive=["thickness"],
    )
    # A mode and a deviation cannot describe a posterior with one open side. So ask as well which
    # thicknesses the count allows, with no guess at all.
    allowed = GRID[np.abs(curve.mean - counted) <= 1.96 * np.sqrt(curve.std**2 + counted)]
    return Finding(result, allowed[0], np.inf if allowed[-1] == GRID[-1] else allowed[-1])


def main(path):
    rng = np.random.default_rng(0)
    curve = berru.propagate(lambda p: count(p, GRID[:, None]), MATERIAL, order=2)
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    band = curve.mean - 1.96 * curve.std, curve.mean + 1.96 * curve.std
    axes.fill_between(GRID, *band, color="0.8", label="Computed count, 95%")

    findings = {}
    for name, thickness in ("Thin", 0.4), ("Thick", 20.0):
        counted = rng.poisson(count(TRUE_MATERIAL, thickness))
        findings[name] = result, low, high = infer(counted, curve)
        mode, std = result.parameters["thickness"]
        print(f"{name} slab of {thickness:g} cm, {counted:,} counts:")
        if np.isfinite(high):
            print(f"  The thickness is {mode:.3f} +- {std:.3f} cm.")
            print(f"  The count alone allows {low:.3f} to {high:.3f} cm (95%).")
        else:
            print(f"  The count shows only that it is thicker than {low:.1f} cm.")
            print(
                f"  The fit's {mode:.1f} +- {std:.1f} cm rests on the guess: it is no measurement."
            )
        span = [low, min(high, GRID[-1])]
        axes.plot(span, [counted] * 2, linewidth=4, label=f"{name}: what the count allows")
        axes.plot(thickness, counted, "k|", markersize=14, label="Truth" * (name == "Thick"))

    axes.set(xscale="log", xlim=GRID[[0, -1]], xlabel="Thickness (cm)", ylabel="Count")
    axes.set(title="A slab's thickness from a synthetic gamma count")
    axes.legend(loc="lower right")
    figure.savefig(path)
    return findings


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "slab.png")
