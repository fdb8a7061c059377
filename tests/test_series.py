"""`Moments` and the paper's series to the fourth power of the standard deviations."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from berru import Estimate, InputError, Moments, Sensitivities, assimilate, propagate
from reference import (
    assert_close,
    assert_same_moments,
    assert_same_posterior,
    gauss_hermite,
    kalman,
    moments_by_rule,
    packed,
    random_covariance,
    random_derivatives,
)


def central_moments(points, weights):
    x = points - weights @ points
    return [
        np.einsum(f"p,{','.join('p' + i for i in s)}->{s}", weights, *[x] * len(s))
        for s in ("ij", "ijk", "ijkl")
    ]


def series(derivatives, c, t, q):
    r, s, h, third, fourth = derivatives
    hc = np.tensordot(h, c)
    gain = (
        np.tensordot(t, h, ((1, 2), (1, 2))) / 2
        + np.tensordot(q, third, ((1, 2, 3), (1, 2, 3))) / 6
    )
    quadratic = (np.einsum("aij,ijkl,bkl->ab", h, q, h) - np.outer(hc, hc)) / 4
    return SimpleNamespace(
        mean=r + hc / 2 + np.tensordot(third, t, 3) / 6 + np.tensordot(fourth, q, 4) / 24,
        cross_cov=c @ s.T + gain,
        cov=s @ c @ s.T + s @ gain + (s @ gain).T + quadratic,
    )


def skewed_sample(rng, n):
    return 0.05 * rng.gamma(2, size=(200, n)) @ rng.normal(size=(n, n)), np.full(200, 1 / 200)


def test_full_moments_dense_or_packed(rng):
    points, weights = skewed_sample(rng, 4)
    c, t, q = central_moments(points, weights)
    derivatives = random_derivatives(rng, 3, 4, 4)
    for third, fourth in (t, q), (packed(t[None])[0], packed(q[None])[0]):
        result = propagate(Sensitivities(*derivatives), Moments(weights @ points, c, third, fourth))
        assert_same_moments(result, series(derivatives, c, t, q))


def test_a_quadratic_needs_no_more_than_four_moments(rng):
    points, weights = skewed_sample(rng, 3)
    prior, derivatives = (
        Moments(weights @ points, *central_moments(points, weights)),
        random_derivatives(rng, 4, 3, 2),
    )
    expected = moments_by_rule(derivatives, 0, points, weights)
    result = propagate(Sensitivities(*derivatives, at=np.zeros(3)), prior, truncation="polynomial")
    assert_same_moments(result, expected)
    assert_close(result.joint.cov[:3, 3:], expected.cross_cov)
    linear = propagate(Sensitivities(*derivatives[:2]), prior)
    assert_close(linear.kurtosis, moments_by_rule(derivatives[:2], 0, points, weights).kurtosis)


def test_independent_parameters_by_shape_or_by_law(rng):
    outcomes = np.array([[a, b, c] for a in (0, 0.1) for b in (0, 0.1) for c in (0, 0.1)])
    chances = np.array([0.2, 0.5, 0.7])
    weights = np.where(outcomes > 0, chances, 1 - chances).prod(axis=1)
    derivatives = random_derivatives(rng, 2, 3, 4)
    expected = series(derivatives, *central_moments(outcomes, weights))

    mean, variance, skewness, excess = stats.bernoulli(chances).stats("mvsk")
    moments = Moments(0.1 * mean, std=0.1 * variance**0.5, skewness=skewness, kurtosis=excess + 3)
    laws = [stats.rv_discrete(values=([0, 0.1], [1 - p, p])) for p in chances]
    for prior in moments, laws:
        assert_same_moments(
            propagate(Sensitivities(*derivatives), prior, truncation="sigma4"), expected
        )


@pytest.mark.parametrize("rank", [None, 2])
def test_a_normal_prior(rng, rank):
    cov, derivatives = 0.01 * random_covariance(rng, 3, rank), random_derivatives(rng, 2, 3, 4)
    result = propagate(Sensitivities(*derivatives), Estimate(np.zeros(3), cov), truncation="sigma4")
    assert_same_moments(result, series(derivatives, *central_moments(*gauss_hermite(0, cov, 3))))


SINE = Sensitivities.from_packed(0, [1], third=[-1])


def test_an_indefinite_joint_covariance_is_usable_while_variances_stay_positive():
    v = 0.5**2
    prior, joint = Estimate(0, std=0.5), np.array([[v, v - v**2 / 2], [v - v**2 / 2, v - v**2]])
    assert np.linalg.det(joint) == pytest.approx(-(v**4) / 4)
    posterior = assimilate(SINE, prior, Estimate(0.3, std=0.2), truncation="sigma4")
    assert_same_posterior(posterior, kalman(np.zeros(2), joint, np.eye(2)[1:], [0.3], 0.04))
    twice = posterior.update(Estimate(0.3, std=0.2))
    assert_same_posterior(twice, kalman(np.zeros(2), joint, np.eye(2)[1:], [0.3], 0.02))

    with pytest.raises(InputError, match=r'negative variance for the calibrated.*"polynomial"'):
        assimilate(SINE, prior, Estimate(0.3, std=0.01), truncation="sigma4")
    with pytest.raises(InputError, match="together"):
        _ = propagate(SINE, prior, truncation="sigma4").joint
    with pytest.raises(InputError, match="negative variance for 0"):
        propagate(SINE, Estimate(0, std=1.1), truncation="sigma4")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Moments([0], std=1, kurtosis=0), "kurtosis 3, not 0"),
        (lambda: Moments([0], [[1]], [[[2]]], [[[[4]]]]), "skewness 2 and kurtosis 4"),
        (lambda: Moments([0, 0], [[1, 0.5], [0.5, 1]], skewness=1), "cov links 0 and 1"),
        (lambda: Moments([0], [[1]], [[[0]]], skewness=0), "not both"),
        (lambda: Moments([0, 0], np.eye(2), np.zeros((2, 2))), r"need \(2, 2, 2\)"),
        (lambda: Moments([0, 0], std=1, skewness=[0, 0, 0]), "2 parameters need"),
        (lambda: propagate(SINE, Moments([0], std=0.1), truncation="polynomial"), "up to order 6"),
        (lambda: propagate(SINE, Moments([0], std=0.1)).skewness, "above order 4"),
    ],
)
def test_bad_input_is_refused_by_name(build, message):
    with pytest.raises(InputError, match=message):
        build()
