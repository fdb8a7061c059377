"""Cycled 4D-Var on Lorenz-96, beside the scores that DAPPER publishes. The data are synthetic.

All 40 states are observed every 4 steps with unit noise. A window spans `lag` of those intervals
and moves on by one, and B is a fixed multiple of the identity. The score is the root mean square
error at the newest observation, averaged over 1,000 cycles.

    python examples/lorenz96.py
"""

import numpy as np

import berru

SIZE, DT, INTERVAL = 40, 0.05, 0.2
SPIN_UP, CYCLES = 100, 1000
PUBLISHED = {(1, 0.2): 0.46, (2, 0.1): 0.39, (4, 0.02): 0.37}  # By lag and background variance.


def lorenz96(t, x, p):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8


def main():
    rng = np.random.default_rng(0)
    times = INTERVAL * np.arange(1, SPIN_UP + CYCLES + 1)
    start = berru.ODE(lorenz96, rng.normal(size=SIZE), [20], dt=DT)()
    truth = berru.ODE(lorenz96, start, times, dt=DT)().reshape(-1, SIZE)
    observations = [
        berru.Observation(time, berru.Estimate(rng.normal(state), std=1))
        for time, state in zip(times, truth, strict=True)
    ]
    guess = rng.normal(start, 0.1)

    scores = {}
    for (lag, variance), published in PUBLISHED.items():
        background = berru.Estimate(guess, std=variance**0.5)
        problem = berru.FourDVar(lorenz96, background, observations, dt=DT)
        cycle = problem.cycle(lag * INTERVAL, INTERVAL, tolerance=0.05)
        best = [analysis.at(analysis.end).mean for analysis in cycle]
        errors = best[-CYCLES:] - truth[-CYCLES:]
        scores[lag, variance] = score = np.sqrt((errors**2).mean(axis=1)).mean()
        print(f"Lag {lag}, B = {variance:g} I: error {score:.3f}, published {published}")
    return scores


if __name__ == "__main__":
    main()
