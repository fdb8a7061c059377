"""Orthonormal polynomials of scipy.stats laws, and the moments of responses under them."""

import mpmath
import numpy as np
import pytest
import scipy.special
from scipy import stats

from berru import Entries, Estimate, InputError, Sensitivities, assimilate, propagate
from berru._laws import Law
from reference import (
    assert_close,
    assert_same_moments,
    moments_by_rule,
    packed,
    random_derivatives,
    sorted_tuples,
    tensor_rule,
)

CLOSED_FORM = [
    stats.norm(2, 3),
    stats.uniform(1, 4),
    stats.expon(scale=2),
    stats.gamma(0.4, 1),
    stats.beta(0.5, 0.5),
    stats.beta(a=2, b=7, scale=3),
    stats.lognorm(0.6),
]
OTHERS = [
    stats.weibull_min(0.8),
    stats.chi2(1),
    stats.t(9.5),
    stats.pareto(11),
    stats.laplace(1),
    stats.triang(0.3),
    stats.arcsine(),
    stats.rayleigh(),
    stats.loguniform(1e-3, 1e3),
    stats.poisson(3.5),
    stats.binom(40, 0.2),
    stats.bernoulli(0.3),
    stats.rv_discrete(values=([-1.5, 0, 4], [0.2, 0.7, 0.1]))(),
    stats.rv_histogram(([1, 0, 3], [0.0, 1, 2, 3]))(),
]


@pytest.mark.parametrize("law", CLOSED_FORM + OTHERS, ids=lambda law: law.dist.name)
def test_gauss_rule_gives_the_first_eight_moments(law):
    points, weights = Law(law, "law").recurrence(4, "this test").gauss_rule()
    for power in range(9):
        if law.dist.name in ("poisson", "binom", "bernoulli"):
            expected = law.pmf(np.arange(200)) @ np.arange(200.0) ** power
        elif law.dist.name in KNOWN_MOMENTS:
            expected = KNOWN_MOMENTS[law.dist.name](power)
        elif law.dist.name == "beta":
            given = dict(zip("ab", law.args, strict=False)) | law.kwds
            a, b, poch = given["a"], given["b"], scipy.special.poch
            expected = given.get("scale", 1) ** power * poch(a, power) / poch(a + b, power)
        else:
            expected = law.moment(power)
        scale = weights @ np.abs(points) ** power
        assert abs(weights @ points**power - float(expected)) < 1e-9 * scale


gamma = scipy.special.gamma
KNOWN_MOMENTS = {
    "norm": lambda p: mpmath.quad(lambda x: x**p * mpmath.npdf(x, 2, 3), [-60, 2, 60]),
    "lognorm": lambda p: np.exp((0.6 * p) ** 2 / 2),
    "expon": lambda p: 2**p * gamma(p + 1),
    "laplace": lambda p: sum(scipy.special.perm(p, k) for k in range(0, p + 1, 2)),
    "triang": lambda p: 2 * (1 - 0.3 ** (p + 1)) / (0.7 * (p + 1) * (p + 2)),
    "arcsine": lambda p: scipy.special.comb(2 * p, p) / 4**p,
    "rayleigh": lambda p: 2 ** (p / 2) * gamma(1 + p / 2),
    "chi2": lambda p: 2**p * gamma(p + 0.5) / gamma(0.5),
    "t": lambda p: (p % 2 == 0) * np.prod([9.5 * (k - 1) / (9.5 - k) for k in range(2, p + 1, 2)]),
    "pareto": lambda p: 11 / (11 - p),
}


def test_a_narrow_law_far_from_zero_keeps_its_digits():
    law = stats.truncnorm(-2, 2, loc=250_000, scale=5_000)
    result = propagate(Sensitivities(0, [1]), [law])
    assert result.std[0] == pytest.approx(4398.128305, rel=1e-9)
    assert result.kurtosis[0] == pytest.approx(3 + float(law.stats("k")), rel=1e-9)


def rules():
    """Laws with Gauss rules from SciPy's special functions, which berru does not use."""
    x, w = scipy.special.roots_genlaguerre(10, 1.5)
    yield stats.gamma(2.5, scale=0.3), (0.3 * x, w / w.sum())
    x, w = scipy.special.roots_jacobi(10, 4, 1)
    yield stats.beta(2, 5, loc=-1, scale=3), (-1 + 1.5 * (x + 1), w / w.sum())
    yield stats.bernoulli(0.3), ([0, 1], [0.7, 0.3])
    x, w = scipy.special.roots_genlaguerre(10, 2)
    yield stats.chi2(6, scale=0.1), (0.2 * x, w / w.sum())


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("form", ["dense", "entries", "reordered"])
def test_moments_equal_quadrature(rng, order, form):
    laws, one_dimensional = zip(*rules(), strict=True)
    derivatives, at = random_derivatives(rng, 3, 4, order), rng.normal(size=4)
    expected = moments_by_rule(derivatives, at, *tensor_rule(one_dimensional))
    higher, subset = derivatives[2:], None
    if form == "entries":
        higher = [Entries(sorted_tuples(4, t.ndim - 1), packed(t)) for t in higher]
    elif form == "reordered":
        subset = [2, 0, 3, 1]
        higher = [t[np.ix_(range(3), *[subset] * (t.ndim - 1))] for t in higher]
    result = propagate(Sensitivities(*derivatives[:2], *higher, at=at, subset=subset), laws)
    assert_same_moments(result, expected)
    assert_close(result.skewness, expected.skewness, 1e-8)
    assert_close(result.kurtosis, expected.kurtosis, 1e-8)


def test_normal_laws_equal_a_normal_estimate(rng):
    sens, std = Sensitivities(*random_derivatives(rng, 2, 15, 4)), rng.uniform(0.1, 1, 15)
    laws = [stats.norm(1, s) for s in std]
    assert_same_moments(propagate(sens, laws), propagate(sens, Estimate(np.ones(15), std=std)))


def test_linear_parameters_add_their_cumulants():
    # a^2 for a standard normal is chi2(1), and adding chi2(3) gives chi2(4).
    sens = Sensitivities(3, [0, 1], [[2]], subset=["a"], parameters=["a", "b"])
    result = propagate(sens, {"b": stats.chi2(3), "a": stats.norm()})
    assert_close(
        [result.mean, result.std**2, result.skewness, result.kurtosis], [[4], [8], [2**0.5], [6]]
    )


def test_assimilation_under_a_lognormal_prior():
    law, sigma = stats.lognorm(0.3), 0.1
    first, second, third, fourth = (np.exp(0.045 * p**2) for p in range(1, 5))
    square = Sensitivities(0, [0], [[2]], at=[0])
    posterior = assimilate(square, [law], Estimate(1.5, std=sigma))
    gain = (third - first * second) / (fourth - second**2 + sigma**2)
    assert_close(posterior.parameters.mean, [first + gain * (1.5 - second)])


@pytest.mark.parametrize(
    ("law", "order", "message"),
    [
        (stats.cauchy(), 1, r"prior\['k'\], cauchy\(\), has no finite moment of order 2"),
        (stats.t(4), 2, r"t\(df=4\), has no finite moment of order 4"),
        (stats.t(8), 4, "moment of order 8"),
        (stats.pareto(5.5), 3, "moment of order 6"),
        (stats.zipf(3), 1, "moment of order 2"),
        (stats.norm(0, -1), 1, "outside the range"),
        (stats.uniform(3, -2), 1, "outside the range"),
        (stats.beta(-1, 2), 1, "outside the range"),
        (stats.norm([0, 1]), 1, "several laws"),
        (stats.gamma, 1, "must be a frozen"),
    ],
)
def test_a_law_without_the_moments_is_refused_by_name(law, order, message):
    with pytest.raises(InputError, match=message):
        propagate(Sensitivities.from_packed(0, *[[1]] * order), {"k": law})


def test_heavy_tails_are_accepted_where_the_moments_needed_exist():
    sens = Sensitivities(0, [1, 0], [[2]], subset=[1])
    result = propagate(sens, [stats.t(3), stats.t(5)])
    assert_close(result.cov, [[3 + 25 - (5 / 3) ** 2]], 1e-9)
    with pytest.raises(InputError, match="kurtosis"):
        _ = result.kurtosis
