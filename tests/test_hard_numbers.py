"""Input on which the textbook formulas lose their digits, against 120-digit arithmetic."""

import tracemalloc

import numpy as np
import pytest

from berru import Estimate, InputError, Sensitivities, adjust, assimilate, fuse
from berru._conditioning import in_parameters
from reference import (
    assert_close,
    assert_same_posterior,
    linear_posterior,
    precise_kalman,
    random_blocks,
    random_covariance,
)


@pytest.fixture(params=["measurement space", "parameter space where it suits"])
def _route(request, monkeypatch):
    if request.param != "measurement space":
        monkeypatch.setattr(in_parameters, "_FEWEST_MEASUREMENTS", 1)


def assert_six_digits(posterior, expected):
    np.testing.assert_allclose(posterior.parameters.std, expected.std, rtol=5e-7)
    np.testing.assert_allclose(np.diag(posterior.parameters.cov), expected.std**2, rtol=1e-6)
    np.testing.assert_allclose(posterior.responses.std, expected.response_std, rtol=5e-7)
    assert (np.abs(posterior.parameters.mean - expected.mean) < 1e-5 * expected.std).all()
    assert_close(
        posterior.parameters.corr, expected.cov / np.outer(expected.std, expected.std), 1e-5
    )


@pytest.mark.parametrize("prior_std", [1e3, 1e6, 1e12, 1e20])
def test_one_vague_parameter(prior_std):
    posterior = adjust(
        Sensitivities([0, 0], [[1], [2]]),
        Estimate(0, std=prior_std),
        Estimate(5, std=1e-3),
        observed=[0],
    )
    std = (prior_std**-2 + 1e6) ** -0.5
    assert posterior.parameters[0] == pytest.approx((5, std), rel=1e-10)
    assert posterior.responses.std == pytest.approx([std, 2 * std], rel=1e-10)


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize(("n", "m"), [(1, 3), (4, 2), (4, 4), (3, 12), (12, 5), (10, 25)])
@pytest.mark.parametrize("kind", ["all vague", "some vague", "correlated", "repeated rows"])
def test_vague_priors_with_precise_data(rng, n, m, kind):
    std = np.full(n, 1e6) if kind != "some vague" else 10.0 ** rng.choice([6, 0, -3], n)
    cov = np.outer(std, std) * (random_covariance(rng, n) if kind == "correlated" else np.eye(n))
    first = rng.normal(size=(m, n))
    if kind == "repeated rows":
        first[1:] = first[rng.integers(2, size=m - 1)]
    values = first @ (np.minimum(std, 3) * rng.normal(size=n)) + 1e-3 * rng.normal(size=m)
    sens, prior = Sensitivities(np.zeros(m), first), Estimate(np.zeros(n), cov)
    expected = precise_kalman(np.zeros(n), cov, first, values, 1e-6 * np.eye(m))

    posterior = adjust(sens, prior, Estimate(values, std=1e-3))
    assert_six_digits(posterior, expected)
    assert posterior.chi2 == pytest.approx(expected.chi2, rel=1e-5)
    assert_close(posterior.leave_one_out, expected.leave_one_out, 1e-5)
    for i in range(m):
        posterior = adjust(sens, prior, Estimate(values[i], std=1e-3), observed=[i])
        prior = posterior.parameters
    assert_six_digits(posterior, expected)


def test_precise_computation_with_useless_data():
    posterior = adjust(Sensitivities(0, [1]), Estimate(0, std=1e-3), Estimate(1e6, std=1e6))
    assert posterior.responses[0] == pytest.approx((1e-12, 1e-3), rel=1e-12, abs=0)


def test_rounded_correlations_never_give_a_negative_variance():
    prior = Estimate([0, 0], std=1, corr=[[1, 1.000003], [1.000003, 1]])
    posterior = adjust(
        Sensitivities([0, 0], [[1, 0], [1, -1]]), prior, Estimate(1, std=1e-6), observed=[0]
    )
    assert posterior.parameters.std == pytest.approx([1e-6, 1e-6], rel=1e-6)
    assert 0 <= posterior.responses.std[1] < 1e-12


def test_a_singular_prior_moves_only_within_its_range(rng):
    root = rng.normal(size=(8, 3)) * (np.arange(8) > 1)[:, None]
    first, values = rng.normal(size=(5, 8)), rng.normal(size=5)
    posterior = adjust(
        Sensitivities(np.zeros(5), first),
        Estimate(np.zeros(8), root @ root.T),
        Estimate(values, std=0.01),
    )
    latent = precise_kalman(np.zeros(3), np.eye(3), first @ root, values, 1e-4 * np.eye(5))
    assert_close(posterior.parameters.mean, root @ latent.mean)
    assert_close(posterior.parameters.cov, root @ latent.cov @ root.T)
    assert not posterior.parameters.std[:2].any()


@pytest.mark.parametrize("model_error", [False, True])
def test_100_000_measurements_of_50_parameters(rng, model_error):
    m, n = 100_000, 50
    first, std = rng.normal(size=(m, n)), rng.uniform(0.5, 2, m)
    values = first @ rng.normal(size=n) + std * rng.normal(size=m)
    error = Estimate(np.zeros(m), std=0.6 * std) if model_error else None
    measured = Estimate(values, std=0.8 * std if model_error else std)

    tracemalloc.start()
    posterior = assimilate(
        Sensitivities(np.zeros(m), first),
        Estimate(np.zeros(n), std=10),
        measured,
        model_error=error,
    )
    summary, drops = repr(posterior), posterior.leave_one_out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    cov = np.linalg.inv(first.T / std**2 @ first + np.eye(n) / 100)
    mean = cov @ first.T @ (values / std**2)
    residuals, leverage = (values - first @ mean) / std, (first @ cov * first).sum(axis=1) / std**2
    assert_close(posterior.parameters.mean, mean)
    assert_close(posterior.parameters.cov, cov)
    assert_close(posterior.chi2, residuals @ residuals + mean @ mean / 100)
    assert_close(drops, residuals**2 / (1 - leverage))
    assert "100,000 degrees" in summary
    assert peak < 0.6e9


@pytest.mark.parametrize("m", [9, 300])
def test_exact_and_fully_correlated_measurements(rng, m):
    n = 6
    noise = random_blocks(rng, [3, 2, *[1] * (m - 5)])
    noise[:3, :3], noise[-1, -1] = random_covariance(rng, 3, 1), 0
    first, values = rng.normal(size=(m, n)), rng.normal(size=m)
    prior = Estimate(np.zeros(n), random_covariance(rng, n))
    posterior = adjust(Sensitivities(np.zeros(m), first), prior, Estimate(values, noise))
    expected = linear_posterior(np.zeros(m), first, prior, np.arange(m), values, noise)
    assert_same_posterior(posterior, expected, 1e-8)
    precision = np.linalg.inv(expected.c_d)
    assert_close(posterior.leave_one_out, (precision @ values) ** 2 / np.diag(precision), 1e-8)
    assert posterior.responses[m - 1] == pytest.approx((values[-1], 0), abs=1e-12)


@pytest.mark.parametrize("m", [6, 300])
@pytest.mark.parametrize("factor", [1, 0.3])
@pytest.mark.parametrize("error", [0, 0.5])
def test_a_singular_c_d_is_refused_by_name(rng, m, factor, error):
    first, noise = rng.normal(size=(m, 8)), np.eye(m)
    first[4] = factor * first[1]
    noise[np.ix_([1, 4], [1, 4])] = error * np.outer([1, factor], [1, factor])
    sens = Sensitivities(np.zeros(m), first, responses=[f"r{i}" for i in range(m)])
    with pytest.raises(InputError, match=r"measurements of 'r1', 'r4' are exact.*singular"):
        adjust(sens, Estimate(np.zeros(8), random_covariance(rng, 8)), Estimate(np.ones(m), noise))


@pytest.mark.parametrize("batches_between", [0, 40])
def test_an_exact_measurement_cannot_be_repeated_later(rng, batches_between):
    sens, exact = Sensitivities(np.zeros(2), rng.normal(size=(2, 3))), Estimate(0, std=0)
    estimate = adjust(sens, Estimate(np.zeros(3), std=1), exact, observed=[0]).parameters
    for _ in range(batches_between):
        estimate = adjust(sens, estimate, Estimate(1, std=1), observed=[1]).parameters
    with pytest.raises(InputError, match="singular"):
        adjust(sens, estimate, exact, observed=[0])


def test_an_exact_measurement_of_what_the_prior_fixes(rng):
    root = rng.normal(size=(3, 2))
    sens = Sensitivities(0, np.cross(*root.T))
    with pytest.raises(InputError, match="singular"):
        adjust(sens, Estimate(np.zeros(3), root @ root.T), Estimate(1, std=0))
    with pytest.raises(InputError, match="'a' are exact"):
        fuse(Estimate({"a": 1}, std=0), Estimate({"a": 1}, std=0))


def test_too_many_measurements_for_a_dense_c_d_are_refused_at_once():
    m = 2_000_000
    correlated = adjust(
        Sensitivities(0, np.ones(m)), Estimate(np.zeros(m), std=1), Estimate(0, std=1)
    ).parameters
    with pytest.raises(InputError, match="GB of memory"):
        fuse(correlated, Estimate(np.zeros(m), std=1))


@pytest.mark.parametrize("seed", range(5))
def test_updates_in_turn_keep_the_digits_of_a_joint_one(seed):
    # The first update leaves so little of the second variance that subtraction loses digits.
    first = np.random.default_rng(seed).normal(size=(2, 3))
    sens, prior = Sensitivities([0, 0], first), Estimate([0, 0, 0], std=[0.1, 1e5, 10])
    once = adjust(sens, prior, Estimate([1], std=0.01), observed=0)
    twice = once.update(Estimate([2], std=0.1), observed=1)
    exact = precise_kalman(prior.mean, prior.cov, first, [1, 2], np.diag([1e-4, 1e-2]))
    np.testing.assert_allclose(twice.parameters.std, exact.std, rtol=1e-6)


def test_a_narrow_posterior_keeps_its_digits_beside_correlated_measurements():
    sens = Sensitivities([0, 0], [[1, 1, 0], [0, 0, 1]])
    prior = Estimate([0, 0, 0], std=[1e6, 1e6, 1])
    narrow = adjust(sens, prior, Estimate([1], std=1e-3), observed=0).parameters
    posterior = adjust(
        sens, narrow, Estimate([1], std=1), observed=1, measurement_cross_cov=[[0], [0], [0.5]]
    )
    assert posterior.responses.std == pytest.approx([1e-3, np.sqrt(0.75)], rel=1e-6)
