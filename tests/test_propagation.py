"""Moments under a normal prior."""

import numpy as np
import pytest
import scipy.sparse

from berru import Entries, Estimate, InputError, Sensitivities, propagate
from reference import (
    assert_close,
    assert_same_moments,
    gauss_hermite,
    moments_by_rule,
    normal_moments,
    random_blocks,
    random_covariance,
    random_derivatives,
)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize(("n", "rank"), [(1, None), (3, None), (4, 2), (9, 3), (5, 1)])
@pytest.mark.parametrize("shifted", [False, True])
def test_moments_equal_gauss_hermite_quadrature(rng, order, n, rank, shifted):
    derivatives = random_derivatives(rng, 3, n, order)
    mean, cov = rng.normal(size=n), random_covariance(rng, n, rank)
    at = mean + shifted * rng.normal(size=n)
    result = propagate(Sensitivities(*derivatives, at=at), Estimate(mean, cov))
    expected = moments_by_rule(derivatives, at, *gauss_hermite(mean, cov))
    assert_same_moments(result, expected)
    assert_close(result.skewness + 1, expected.skewness + 1)
    assert_close(result.kurtosis, expected.kurtosis)
    assert not result.kurtosis_error.any()
    assert_close(result.joint.mean, np.append(mean, expected.mean))
    assert_close(
        result.joint.cov,
        np.block([[cov, expected.cross_cov], [expected.cross_cov.T, expected.cov]]),
    )


@pytest.mark.parametrize("sizes", [[22], [1] * 22, [5, 1, 16], [2] * 11])
@pytest.mark.parametrize("deficit", [0, 1])
def test_larger_block_priors_equal_the_dense_formulas(rng, sizes, deficit):
    derivatives, cov = random_derivatives(rng, 2, 22, 4), random_blocks(rng, sizes, True, deficit)
    result = propagate(Sensitivities(*derivatives), Estimate(np.zeros(22), cov))
    assert_same_moments(result, normal_moments(derivatives, cov))


def restricted(tensors, subset):
    """The tensor on a subset, and the same among zeros."""
    where = np.ix_(range(len(tensors)), *[subset] * (tensors.ndim - 1))
    padded = np.zeros_like(tensors)
    padded[where] = tensors[where]
    return tensors[where], padded


def thinned(rng, tensors, count):
    """A few entries, and the same among zeros."""
    m, n, order = len(tensors), tensors.shape[1], tensors.ndim - 1
    indices = np.vstack(
        [rng.integers(n, size=(count, order)), np.tile(np.arange(n)[::2, None], order)]
    )
    entries = Entries(indices, tensors[(slice(None), *indices.T)])
    sens = Sensitivities(np.zeros(m), np.zeros((m, n)), *[None] * (order - 2), entries)
    return entries, sens.dense(order)


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_subsets_and_entries_equals_the_padded_tensors(seed):
    rng = np.random.default_rng(seed)
    n = 14
    value, first, *higher = random_derivatives(rng, 2, n, 4)
    given, padded, subsets = [], [], {}
    for k, tensors in enumerate(higher, 2):
        if rng.random() < 0.5:
            subsets[k] = rng.permutation(n)[: rng.integers(1, n + 1)]
            small, full = restricted(tensors, subsets[k])
        else:
            small, full = thinned(rng, tensors, rng.choice([1, 6, 200]))
        given.append(small)
        padded.append(full)
    cov = random_blocks(rng, [[n], [1] * n, [2, 3, 1, 4, 4]][seed % 3], True, seed % 2)
    prior, at = Estimate(rng.normal(size=n), cov), rng.normal(size=n)
    sens = Sensitivities(value, first, *given, subset=subsets)
    assert_same_moments(propagate(sens, prior), normal_moments([value, first, *padded], cov))
    moved = Sensitivities(value, first, *given, subset=subsets, at=at)
    assert_same_moments(
        propagate(moved, prior), propagate(Sensitivities(value, first, *padded, at=at), prior)
    )


def test_unmixed_derivatives_of_many_parameters(rng):
    # Correlated pairs, whose Hermite polynomials of degree 4 covary by 4! rho^4.
    n, rho, quartic = 30_000, 0.6, rng.normal(size=30_000)
    cov = scipy.sparse.kron(scipy.sparse.eye_array(n // 2), [[1, rho], [rho, 1]])
    fourth = Entries(np.tile(np.arange(n)[:, None], 4), quartic)
    result = propagate(Sensitivities(0, np.zeros(n), fourth=fourth), Estimate(np.zeros(n), cov))
    own, mixed = (quartic**2).sum(), 2 * (quartic[::2] * quartic[1::2]).sum()
    assert_close(result.mean, [quartic.sum() / 8])
    assert_close(result.cov, [[(own + rho**2 * mixed) / 8 + (own + rho**4 * mixed) / 24]])


def test_reordering_and_rescaling_parameters_changes_nothing(rng):
    n, names = 6, np.array(list("abcdef"))
    derivatives, cov = random_derivatives(rng, 2, n, 4), random_covariance(rng, n, 4)
    unit, order = 10.0 ** rng.uniform(-27, 10, n), rng.permutation(n)
    scaled = list(derivatives)
    for k in range(1, 5):
        for axis in range(k):
            scaled[k] = scaled[k] / unit.reshape(-1, *[1] * axis)
    prior = Estimate(
        unit[order], (cov * np.outer(unit, unit))[np.ix_(order, order)], names=names[order]
    )
    result = propagate(Sensitivities(*scaled, parameters=names), prior)
    expected = normal_moments(derivatives, cov)
    assert_close(result.mean, expected.mean)
    assert_close(result.cov, expected.cov)
    assert_close(result.cross_cov / unit[order, None], expected.cross_cov[order])


def test_a_prior_may_hold_more_parameters_by_name():
    prior = Estimate([1, 2], [[4, 1], [1, 9]], names=["a", "b"])
    result = propagate(Sensitivities(0, [2], [[2]], parameters=["b"]), prior)
    assert_close(result.mean, [9])
    assert_close(result.cross_cov, [[2], [18]])


def test_model_error_adds_by_name():
    sens = Sensitivities([1, 2, 3], [[1], [1], [1]], responses=list("xyz"))
    error = Estimate([0.3, 0.1], [[9, 1], [1, 1]], names=["z", "x"])
    result = propagate(sens, Estimate(0, std=1), model_error=error)
    assert_close(result.mean, [1.1, 2, 3.3])
    assert_close(result.cov, [[2, 1, 2], [1, 1, 1], [2, 1, 10]])


def test_a_prior_without_variance_gives_constants(rng):
    derivatives = random_derivatives(rng, 2, 3, 4)
    result = propagate(Sensitivities(*derivatives), Estimate(np.zeros(3), std=0))
    assert_close(result.mean, derivatives[0])
    assert (result.std.tolist(), result.skewness.tolist()) == ([0, 0], [0, 0])


def test_sampled_shape_agrees_with_the_closed_form_within_its_error(rng):
    value, first, second = random_derivatives(rng, 3, 12, 2)
    prior = Estimate(np.zeros(12), 0.1 * random_covariance(rng, 12))
    exact = propagate(Sensitivities(value, first, second), prior)
    sampled = propagate(Sensitivities(value, first, second, np.zeros((3, 12, 12, 12))), prior)
    assert (np.abs(sampled.skewness - exact.skewness) < 4 * sampled.skewness_error).all()
    assert (np.abs(sampled.kurtosis - exact.kurtosis) < 4 * sampled.kurtosis_error).all()
    assert (sampled.skewness_error < 0.02).all()


def test_shape_with_a_nonlinear_subset(rng):
    value, first, _, third = random_derivatives(rng, 2, 4, 3)
    small, padded = restricted(third, [3, 1])
    cov = random_covariance(rng, 4)
    result = propagate(
        Sensitivities(value, first, third=small, subset=[3, 1]), Estimate(np.zeros(4), cov)
    )
    derivatives = [value, first, np.zeros((2, 4, 4)), padded]
    assert_close(
        result.kurtosis, moments_by_rule(derivatives, 0, *gauss_hermite(0, cov, 7)).kurtosis
    )


def exponential(sigma):
    return propagate(Sensitivities.from_packed(1, [1], [1], [1], [1]), Estimate(0, std=sigma))


def test_each_orders_share():
    v = 0.2**2
    orders = exponential(0.2).orders
    assert_close(orders.mean_shift[:, 0], [0, v / 2, 0, v**2 / 8])
    assert_close(orders.variance[:, 0], [v, v**2 / 2, v**2 + 5 * v**3 / 12, v**3 / 2 + v**4 / 6])
    assert_close(orders.variance_share.sum(axis=0), [1])


def test_the_summary_says_when_the_series_is_not_settling():
    assert exponential(0.3).warnings == []
    assert "not settling" not in exponential(0.3).summary()
    assert "The Taylor series is not settling for 0" in exponential(1.0).summary()
    sine = Sensitivities.from_packed(0, [1], [0], [-1], [0])
    assert propagate(sine, Estimate(0, std=0.3)).warnings == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior": Estimate([0, 0, 0], std=1)}, "sens has 2 values for 3"),
        ({"prior": Estimate({"a": 0, "c": 0}, std=1)}, "sens names 'b', not among the prior's"),
        ({"prior": np.zeros(2)}, r"prior\[0\] must be a frozen scipy.stats law"),
        ({"prior": 3}, "prior must be"),
        ({"sens": np.eye(2)}, "sens must be a berru.Sensitivities"),
        ({"truncation": "sigma2"}, "'polynomial', 'sigma4'"),
        ({"model_error": Estimate([0, 0], std=1)}, "model_error has 2 values for 1 responses"),
        ({"model_error": 0.1}, "model_error must be a berru.Estimate"),
        ({"sens": Sensitivities(0, [1e200, 0])}, "overflow"),
        ({"sens": Sensitivities(0, [1, 0], 1e200 * np.eye(2))}, "overflow"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    good = {
        "sens": Sensitivities(0, [1, 2], parameters=["a", "b"]),
        "prior": Estimate([0, 0], std=1),
    }
    with pytest.raises(InputError, match=message):
        propagate(**good | arguments)


def test_kurtosis_is_refused_where_its_fourth_power_would_overflow():
    with pytest.raises(InputError, match="skewness and kurtosis"):
        _ = propagate(Sensitivities(0, [1e100], [[1e100]]), Estimate(0, std=1)).kurtosis
