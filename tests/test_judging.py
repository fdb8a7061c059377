"""Residuals, filters, similarity, contributions and planning, against updates done afresh."""

import numpy as np
import pytest

from berru import Estimate, InputError, Sensitivities, adjust, assimilate, propagate
from reference import assert_close, random_covariance, random_derivatives


def with_outliers(rng, n, m):
    first, noise = (
        rng.normal(size=(m, n)) / n**0.5,
        random_covariance(rng, m) if m < 99 else np.eye(m),
    )
    values = first @ rng.normal(size=n) + rng.standard_t(2, m)
    posterior = adjust(
        Sensitivities(np.zeros(m), first), Estimate(np.zeros(n), std=1), Estimate(values, noise)
    )
    return posterior, -values, first @ first.T + noise


def chi2_of(d, c_d, kept):
    return d[kept] @ np.linalg.solve(c_d[np.ix_(kept, kept)], d[kept])


@pytest.mark.parametrize(("n", "m"), [(20, 12), (5, 140)])
def test_residuals_and_leave_one_out(rng, n, m):
    posterior, d, c_d = with_outliers(rng, n, m)
    assert_close(posterior.residuals, d / np.sqrt(np.diag(c_d)))
    drops = [posterior.chi2 - chi2_of(d, c_d, np.delete(np.arange(m), i)) for i in range(m)]
    assert_close(posterior.leave_one_out, drops)


@pytest.mark.parametrize("method", ["delta_chi", "iter_diag", "diagonal", "independent"])
@pytest.mark.parametrize(("n", "m", "target"), [(20, 30, 0.8), (5, 200, 0.3), (200, 330, 0.01)])
def test_filters_equal_refactoring_after_each_removal(rng, method, n, m, target):
    posterior, d, c_d = with_outliers(rng, n, m)
    kept, removed, original = list(range(m)), [], np.diag(np.linalg.inv(c_d))
    while chi2_of(d, c_d, kept) > target * len(kept):
        precision = np.linalg.inv(c_d[np.ix_(kept, kept)])
        scores = {
            "delta_chi": (precision @ d[kept]) ** 2 / np.diag(precision),
            "iter_diag": d[kept] ** 2 * np.diag(precision),
            "diagonal": (d**2 * original)[kept],
            "independent": (d**2 / np.diag(c_d))[kept],
        }
        removed.append(kept.pop(scores[method].argmax()))
    filtered = posterior.filter(target, method)
    assert filtered.removed == tuple(removed)
    assert len(removed) > 2
    assert_close(filtered.chi2, chi2_of(d, c_d, kept))
    assert (filtered.dof, posterior.dof, posterior.removed) == (len(kept), m, ())


def test_a_gross_outlier_does_not_spoil_the_later_removals():
    sens = Sensitivities(np.zeros(6), np.ones((6, 1)), responses=list("uvwxyz"))
    posterior = adjust(sens, Estimate(0, std=1), Estimate([0.1, 1e13, -0.2, 6, 0.3, 0], std=1))
    filtered = posterior.filter(1.2)
    assert filtered.removed == ("v", "x")
    assert filtered.parameters[0] == pytest.approx((0.2 / 5, 5**-0.5))
    assert "Removed by the filter: 'v', 'x'." in filtered.summary()
    assert filtered.filter(1.2).removed == ("v", "x")


def test_similarity_is_signed_and_leaves_out_model_error():
    sens = Sensitivities([0, 0], [[1, 0], [-1, 1]], responses=["x", "y"])
    result = propagate(sens, Estimate([0, 0], std=[3, 4]), model_error=Estimate([0, 0], std=9))
    assert result.similarity("x", "y") == pytest.approx(-0.6)


def test_contributions_of_parameters_and_groups(rng):
    value, first = random_derivatives(rng, 3, 4, 1)
    prior = Estimate(np.ones(4), random_covariance(rng, 4), names=list("abcd"))
    posterior = adjust(
        Sensitivities(value, first), prior, Estimate([1, 2], std=0.3), observed=[0, 1]
    )
    each, s = posterior.contributions(2), first[2]
    assert each.names == tuple("abcd")
    assert_close(each.prior_variance, s * (prior.cov @ s))
    assert_close(each.posterior_variance, s * (posterior.parameters.cov @ s))
    assert_close(each.shift.sum(), posterior.responses.mean[2] - value[2])

    for groups in {"ac": ["a", "c"]}, ["ac", "other parameters"] * 2:
        grouped = posterior.contributions(2, groups)
        assert grouped.names == ("ac", "other parameters")
        assert_close(grouped.shift, each.shift.reshape(2, 2).sum(axis=0))
    assert "posterior variance" in repr(grouped)


def test_contributions_account_for_higher_orders_and_model_error():
    sens, error = Sensitivities(0, [2], [[2]]), Estimate(0, std=3)
    posterior = assimilate(sens, Estimate(0, std=1), Estimate(17, std=1), model_error=error)
    parts = posterior.contributions(0)
    assert parts.names == (0, "higher orders and model error")
    assert_close(parts.prior_variance, [4, 2 + 9])
    assert_close(parts.shift, [4, 11])
    assert_close(parts.posterior_variance.sum(), 15 / 16)


def test_a_plan_foretells_the_update(rng):
    sens, prior = Sensitivities(*random_derivatives(rng, 4, 3, 2)), Estimate(np.zeros(3), std=0.5)
    posterior = assimilate(sens, prior, Estimate(1, std=0.2), observed=[0])
    actual = assimilate(sens, prior, Estimate([1, 7, -3], std=[0.2, 0.1, 0.3]), observed=[0, 1, 2])
    plan = posterior.plan([1, 2], [0.1, 0.3], target=3)
    assert plan == pytest.approx((posterior.responses.std[3], actual.responses.std[3]))
    assert plan.fraction == pytest.approx(1 - plan.after / plan.before)
    assert propagate(sens, prior).plan(0, 0.2, target=3).after == pytest.approx(plan.before)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.filter(0), "positive number"),
        (lambda p: p.filter(1, "best"), "'delta_chi', 'iter_diag'"),
        (lambda p: p.filter(1e-9), "no measurement meets alone"),
        (lambda p: p.similarity("x", "w"), "second names 'w'"),
        (lambda p: p.contributions("x", ["one"]), "1 labels for 2"),
        (lambda p: p.contributions("x", {"g": [0], "h": [0, 1]}), "0 in more than one group"),
        (lambda p: p.plan("x", -1, target="y"), "cannot be negative"),
    ],
)
def test_bad_input_is_refused_by_name(ask, message):
    sens = Sensitivities([0, 0], np.eye(2), responses=["x", "y"])
    with pytest.raises(InputError, match=message):
        ask(adjust(sens, Estimate([0, 0], std=1), Estimate([1, 2], std=1)))
