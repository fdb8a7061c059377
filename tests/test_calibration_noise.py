"""Estimated and correlated noise, against dense algebra and by coverage, on synthetic data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import berru
from berru import Estimate, Experiment, InputError, calibrate


def correlation(times, time):
    return np.exp(-np.abs(times[:, None] - times) / time)


def correlated(rng, times, time):
    return np.linalg.cholesky(correlation(times, time)) @ rng.normal(size=len(times))


def test_a_given_correlation_time_equals_the_dense_covariance(rng):
    times, std = rng.uniform(0, 10, 30), rng.uniform(0.1, 0.2, (30, 2))
    prior = Estimate([1.0, 0.0], std=2.0)

    def model(p):
        return {"pair": np.stack([p[0] + p[1] * times, p[1] * np.cos(times)], axis=1)}

    values = model([1, 0.3])["pair"] + std * rng.normal(size=std.shape)
    fit = calibrate(Experiment(model, {"pair": (times, values, std)}, correlation_time=0.7), prior)
    measured = Estimate(values, std=std, corr=np.kron(correlation(times, 0.7), np.eye(2)))
    expected = berru.adjust(berru.sensitivities(model, prior), prior, measured)
    assert_allclose(fit.parameters.mean, expected.parameters.mean, rtol=1e-8)
    assert_allclose(fit.parameters.cov, expected.parameters.cov, rtol=1e-8)
    assert_allclose(fit.leave_one_out, expected.leave_one_out, rtol=1e-6)
    assert_allclose(fit.measured.cov, measured.cov, atol=1e-15)
    assert fit.chi2 == pytest.approx(expected.chi2)


def test_estimates_maximise_the_restricted_likelihood(rng):
    times = np.sort(rng.uniform(0, 40, 80))
    slopes = np.column_stack([np.ones(100), np.append(times, times[::4])])
    values = slopes @ [1, 0.3]
    values += np.append(0.2 * correlated(rng, times, 1.5), 0.5 * rng.normal(size=20))
    values[:80] += 0.1 * rng.normal(size=80)

    def covariance(first, time, share, second):
        cov = second**2 * np.eye(100)
        cov[:80, :80] = first**2 * (share * np.eye(80) + (1 - share) * correlation(times, time))
        return cov

    def deviance(logs):
        cov = covariance(*np.exp(logs))
        weighted = np.linalg.solve(cov, slopes)
        left = values - slopes @ np.linalg.solve(slopes.T @ weighted, values @ weighted)
        logdet = np.linalg.slogdet(cov)[1] + np.linalg.slogdet(slopes.T @ weighted)[1]
        return logdet + left @ np.linalg.solve(cov, left)

    expected = np.exp(optimize.minimize(deviance, np.log([0.2, 1.5, 0.2, 0.5])).x)
    run = Experiment(
        lambda p: {"a": slopes[:80] @ p, "b": slopes[80:] @ p},
        {"a": (times, values[:80], None), "b": (None, values[80:], None)},
        correlation_time={"a": "estimate"},
    )
    fit = calibrate(run, start=[0, 0])
    estimates = [*fit.noise["a"], fit.noise["b"].std]
    assert_allclose(estimates, expected, rtol=5e-3)
    dense = Estimate(values, covariance(*estimates))
    known = calibrate(lambda p: slopes @ p, None, dense, start=[0, 0])
    assert_allclose(fit.measured.cov, dense.cov)
    assert_allclose(fit.parameters.cov, known.parameters.cov)
    assert_allclose(fit.leave_one_out, known.leave_one_out, rtol=1e-6)
    assert fit.p_value is None


@pytest.mark.parametrize(("white", "std"), [(0, 0.05), (0, None), (0.04, 0.04)])
def test_intervals_cover_when_the_noise_is_correlated(rng, white, std):
    times = np.sort(rng.uniform(0, 5, 300))
    root, covered = 0.05 * np.linalg.cholesky(correlation(times, 0.15)), []

    def decay(p):
        return p[0] * np.exp(-p[1] * times)

    for _ in range(80):
        noise = root @ rng.normal(size=300) + white * rng.normal(size=300)
        sensors = {0: (times, decay([2, 0.5]) + noise, std)}
        runs = Experiment(decay, sensors), Experiment(decay, sensors, correlation_time=0)
        intervals = [calibrate(run, start=[1, 1]).interval(1) for run in runs]
        covered.append([low < 0.5 < high for low, high in intervals])
    by_default, as_independent = np.mean(covered, axis=0)
    assert by_default >= 0.875  # Three standard errors under 95%.
    assert as_independent < 0.5


def test_correlation_is_noticed_wherever_the_measurements_come_from(rng):
    times = np.linspace(0.01, 5, 300)
    prior = Estimate([1.0], std=1.0)
    model = berru.ODE(lambda t, x, p: -p[0] * x, [1.0], times)
    measured = Estimate(np.exp(-times) + 0.01 * correlated(rng, times, 0.15), std=0.01)
    fit, naive = (calibrate(model, prior, measured, correlation_time=t) for t in ("auto", 0))
    assert fit.parameters.std > 3 * naive.parameters.std
    assert "correlation time" in fit.warnings[0]
    untimed = calibrate(lambda p: np.exp(-p[0] * times), prior, measured)
    assert "give the times" in untimed.warnings[0]

    twice = {0: (np.repeat(times, 2), np.repeat(measured.mean, 2), 0.01)}
    with pytest.raises(InputError, match="none repeated"):
        calibrate(Experiment(model, twice), prior)

    independent = Estimate(np.exp(-times) + 0.01 * rng.normal(size=300), std=0.01)
    fit = calibrate(model, prior, independent)
    assert fit.warnings == []
    assert fit.p_value > 0.001
