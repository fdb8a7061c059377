import pickle

import numpy as np
import pytest
import scipy.linalg
from scipy import stats

from berru import Estimate, InputError, Sensitivities, adjust, assimilate, propagate
from berru._demo import TRUE_POWER, posteriors
from berru._result import chi2_tail
from reference import (
    assert_close,
    assert_same_posterior,
    gauss_hermite,
    kalman,
    linear_posterior,
    moments_by_rule,
    random_blocks,
    random_covariance,
    random_derivatives,
)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (7, 4), (4, 9), (60, 50), (5, 200)])
@pytest.mark.parametrize("correlated", [False, True])
def test_adjust_solves_the_constrained_least_squares_problem(rng, n, m, correlated):
    # Minimise z' C^-1 z over z = (a - a0, r - r_m), subject to r = R + S (a - a0).
    cov = random_covariance(rng, n + m) if correlated else random_blocks(rng, [n, m])
    value, first = random_derivatives(rng, m, n, 1)
    nominal = rng.normal(size=n + m)
    constraint = np.hstack([first, -np.eye(m)])
    system = np.block([[np.linalg.inv(cov), constraint.T], [constraint, np.zeros((m, m))]])
    inverse = np.linalg.inv(system)
    z = inverse[: n + m, n + m :] @ (nominal[n:] - value)

    prior, measured = Estimate(nominal[:n], cov[:n, :n]), Estimate(nominal[n:], cov[n:, n:])
    posterior = adjust(
        Sensitivities(value, first), prior, measured, measurement_cross_cov=cov[:n, n:]
    )
    expected = kalman(nominal, cov, constraint, first @ nominal[:n] - value, 0)
    assert_close(expected.mean, nominal + z, 1e-8)
    assert_close(expected.cov, inverse[: n + m, : n + m], 1e-8)
    assert_close(expected.chi2, z @ np.linalg.solve(cov, z), 1e-8)
    assert_same_posterior(posterior, expected)
    assert_close(posterior.measured.cov, cov[n:, n:])


@pytest.mark.parametrize("rounded", [False, True])
def test_measurements_correlated_with_a_singular_prior(rng, rounded):
    root = rng.normal(size=(8, 6)) * (np.arange(6) < np.array([3] * 5 + [6] * 3)[:, None])
    cov = (root @ root.T).round(5) if rounded else root @ root.T
    first, values = rng.normal(size=(3, 5)), rng.normal(size=3)
    posterior = adjust(
        Sensitivities(np.zeros(3), first),
        Estimate(np.zeros(5), cov[:5, :5]),
        Estimate(values, cov[5:, 5:]),
        measurement_cross_cov=cov[:5, 5:],
    )
    expected = kalman(np.append(np.zeros(5), values), cov, np.hstack([first, -np.eye(3)]), 0, 0)
    assert_same_posterior(posterior, expected, 1e-3 if rounded else 1e-9)


@pytest.mark.parametrize("method", [adjust, assimilate])
@pytest.mark.parametrize(("n", "m", "count"), [(12, 6, 4), (12, 6, 9), (4, 400, 300)])
@pytest.mark.parametrize("error_blocks", [None, 1, 2, "dense"])
def test_first_order_berru_and_gllsm_equal_the_kalman_update(
    rng, method, n, m, count, error_blocks
):
    value, first = random_derivatives(rng, m, n, 1)
    prior = Estimate(rng.normal(size=n), random_blocks(rng, [1, n - 1], True, 1))
    observed = rng.integers(m, size=count)
    noise = random_blocks(rng, [2, *[1] * (count - 2)], True)
    noise *= np.outer(*[10 ** rng.uniform(-1, 1, count)] * 2)
    measured, error = Estimate(rng.normal(size=count), noise), None
    if error_blocks:
        sizes = [m] if error_blocks == "dense" else [error_blocks] * (m // error_blocks)
        error = Estimate(rng.normal(size=m), random_blocks(rng, sizes, True))
    posterior = method(
        Sensitivities(value, first), prior, measured, observed=observed, model_error=error
    )
    assert_same_posterior(
        posterior, linear_posterior(value, first, prior, observed, measured.mean, noise, error)
    )
    assert posterior.dof == count


@pytest.mark.parametrize("order", [2, 3, 4])
@pytest.mark.parametrize("m", [4, 200])
def test_higher_orders_condition_the_exact_joint_moments(rng, order, m):
    derivatives, cov = random_derivatives(rng, m, 3, order), random_covariance(rng, 3)
    moments = moments_by_rule(derivatives, 0, *gauss_hermite(0, cov, 5))
    joint = np.block([[cov, moments.cross_cov], [moments.cross_cov.T, moments.cov]])
    observed, values = np.arange(1, m), rng.normal(size=m - 1)
    posterior = assimilate(
        Sensitivities(*derivatives),
        Estimate(np.zeros(3), cov),
        Estimate(values, std=0.5),
        observed=observed,
    )
    mean = np.append(np.zeros(3), moments.mean)
    assert_same_posterior(
        posterior, kalman(mean, joint, np.eye(3 + m)[3 + observed], values, np.eye(m - 1) / 4)
    )


@pytest.mark.parametrize(
    ("n", "m", "batches"), [(30, 8, 2), (3, 90, 45), (3, 600, 3), (200, 40, 10)]
)
def test_batches_in_turn_equal_one_joint_update(rng, n, m, batches):
    value, first = random_derivatives(rng, m, n, 1)
    sens, values = Sensitivities(value, first), rng.normal(size=m)
    estimate = prior = Estimate(rng.normal(size=n), random_covariance(rng, n, n - 1))
    expected = linear_posterior(value, first, prior, np.arange(m), values, np.eye(m))
    extended, chi2 = adjust(sens, prior, Estimate([], std=[]), observed=[]), 0
    for rows in np.split(np.arange(m), batches):
        batch = Estimate(values[rows], std=1)
        posterior = assimilate(sens, estimate, batch, observed=rows)
        estimate, chi2 = posterior.parameters, chi2 + posterior.chi2
        extended = extended.update(batch, observed=rows)
    assert_same_posterior(extended, expected)
    assert_close(chi2, expected.chi2)
    assert_close(estimate.mean, expected.mean[:n])
    assert_close(estimate.cov, expected.cov[:n, :n])
    assert_close(posterior.cross_cov, expected.cov[:n, n:])
    assert_close(extended.leave_one_out, adjust(sens, prior, Estimate(values, std=1)).leave_one_out)


def test_a_posterior_recentres_the_polynomial(rng):
    derivatives, start = random_derivatives(rng, 2, 3, 4), rng.normal(size=3)
    sens = Sensitivities(*derivatives)
    posterior = assimilate(sens, Estimate(start, std=0.3), Estimate([2, -2], std=0.1))
    rule = gauss_hermite(posterior.parameters.mean, posterior.parameters.cov, 5)
    expected = moments_by_rule(derivatives, start, *rule)
    for result in posterior.predict(sens), propagate(sens, posterior.parameters.select([0, 1, 2])):
        assert_close(result.mean, expected.mean)
        assert_close(result.cov, expected.cov)


def test_topsy_in_one_batch_and_in_two(shared):
    case = np.load(shared / "cases/topsy/assembled.npz")
    sens = Sensitivities.from_relative(case["C"], case["S"], at=np.ones(3808))
    prior, rows = Estimate(np.ones(3808), case["C_alpha"]), np.flatnonzero(~case["is_application"])

    def update(start, chosen, **options):
        return adjust(
            sens,
            start,
            Estimate(case["E"][chosen], std=case["sigma_E"][chosen]),
            observed=chosen,
            **options,
        )

    application = int(case["is_application"].argmax())
    with_error = update(prior, rows, model_error=Estimate(np.zeros(13), std=case["sigma_C"]))
    assert with_error.chi2 == pytest.approx(5.44262, abs=5e-6)
    assert with_error.responses[application] == pytest.approx((1.0019988, 179.18e-5), abs=5e-8)
    second = update(update(prior, rows[:5]).parameters, rows[5:])
    assert second.responses[application] == pytest.approx((1.0019955, 177.97e-5), abs=5e-8)


def test_names_align_measurements_and_the_rest_is_predicted():
    sens = Sensitivities([1, 2, 3], [[1], [2], [3]], responses=list("xyz"))
    posterior = assimilate(sens, Estimate({"a": 1}, std=1), Estimate({"z": 6, "x": 2}, std=1))
    assert posterior.responses["y"] == pytest.approx((2 + 2 * 10 / 11, 2 / 11**0.5))
    assert posterior.measured.names == ("z", "x")
    assert pickle.loads(pickle.dumps(posterior)).parameters["a"] == posterior.parameters["a"]


def test_reordering_and_rescaling_changes_nothing(rng):
    n, m = 9, 5
    first, cov, values = rng.normal(size=(m, n)), random_covariance(rng, n, 6), rng.normal(size=m)
    plain = adjust(
        Sensitivities(np.zeros(m), first), Estimate(np.zeros(n), cov), Estimate(values, std=0.1)
    )
    unit, own, order = (
        10.0 ** rng.uniform(-27, 10, n),
        10.0 ** rng.uniform(-27, 10, m),
        rng.permutation(n),
    )
    wild = adjust(
        Sensitivities(np.zeros(m), (own[:, None] * first / unit)[:, order]),
        Estimate(np.zeros(n), (cov * np.outer(unit, unit))[np.ix_(order, order)]),
        Estimate(values * own, std=0.1 * own),
    )
    assert_close(wild.chi2, plain.chi2)
    assert_close(wild.parameters.mean / unit[order], plain.parameters.mean[order])
    assert_close(wild.parameters.std / unit[order], plain.parameters.std[order])
    assert_close(wild.responses.std / own, plain.responses.std)


def test_chi2_follows_its_law(rng):
    n, m = 6, 4
    cov, noise, first = (
        random_covariance(rng, n, 4),
        random_covariance(rng, m),
        rng.normal(size=(m, n)),
    )
    sens, prior = Sensitivities(np.zeros(m), first), Estimate(np.zeros(n), cov)
    draws = rng.multivariate_normal(np.zeros(n + m), scipy.linalg.block_diag(cov, noise), 1500)
    results = [assimilate(sens, prior, Estimate(first @ x[:n] + x[n:], noise)) for x in draws]
    assert stats.kstest([result.chi2 for result in results], "chi2", (m,)).pvalue > 0.01
    assert stats.kstest([result.p_value for result in results], "uniform").pvalue > 0.01


@pytest.mark.parametrize("dof", [1, 2, 3, 12, 13, 501, 100_000])
def test_p_value_equals_scipy(dof):
    for probability in 1 - 1e-9, 0.9, 0.3, 1e-3, 1e-40:
        assert chi2_tail(stats.chi2.isf(probability, dof), dof) == pytest.approx(
            probability, rel=1e-8, abs=0
        )
    assert (chi2_tail(0, dof), chi2_tail(1e300, dof)) == (1, 0)


def test_the_table_in_a_terminal_and_a_notebook():
    sens = Sensitivities([10, 20], [[1], [2]], responses=["<b>x</b>", "y"])
    posterior = assimilate(sens, Estimate({"a": 1}, std=3), Estimate({"<b>x</b>": 15}, std=4))
    lines = [line.split() for line in repr(posterior).splitlines()]
    assert ["a", "1.0000", "3.0000", "2.8000", "2.4000"] in lines
    assert ["<b>x</b>", "10.0000", "3.0000", "15.0000", "4.0000", "11.8000", "2.4000"] in lines
    assert ["y", "20.0000", "6.0000", "23.6000", "4.8000"] in lines
    assert "chi2 = 1 on 1 degree of freedom, p = 0.317" in repr(posterior)
    assert "<td>&lt;b&gt;x&lt;/b&gt;</td><td>10.0000</td>" in posterior._repr_html_()


def test_long_tables_are_cut_except_in_the_summary():
    posterior = adjust(
        Sensitivities(0, np.ones(50)), Estimate(np.zeros(50), std=1), Estimate(0, std=1)
    )
    assert "and 30 more" in repr(posterior)
    assert "\n49 " in posterior.summary()


def test_warnings_name_an_outlier_and_ignored_orders():
    sens = Sensitivities([0, 0, 0], np.ones((3, 1)), np.ones((3, 1, 1)), responses=list("xyz"))
    first, second = adjust(sens, Estimate(0, std=1), Estimate([0, 9, 0], std=1)).warnings
    assert "assimilate uses them" in first
    assert "above all 'y'" in second


def test_the_demo_shows_first_order_confidently_wrong():
    linear, quadratic = (posterior.responses[3] for posterior in posteriors())
    assert abs(linear.mean - TRUE_POWER[3]) > 5 * linear.std
    assert abs(quadratic.mean - TRUE_POWER[3]) < 1.5 * quadratic.std


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"measured": [1, 2]}, "measured must be a berru.Estimate"),
        ({"measured": Estimate(1, std=1)}, "1 values for 2 responses.*observed="),
        ({"measured": Estimate({"w": 1}, std=1)}, "measured names 'w'"),
        ({"observed": [0]}, "1 responses for 2 measurements"),
        ({"observed": [0, 2]}, "index 2; there are 2"),
        ({"observed": [0, -1]}, "index -1"),
        ({"observed": [True, False]}, "integer indices"),
        ({"observed": [0.0, 1.0]}, "integer indices"),
        (
            {"measured": Estimate({"x": 1}, std=1), "observed": [1]},
            "assigns the measurement 'x' to response 'y'",
        ),
        ({"measurement_cross_cov": [[0.1], [0.1]]}, r"need \(1, 2\)"),
        ({"measurement_cross_cov": [[0, 3]]}, "'parameter 0', 'measurement 1'.*correlation of 3"),
        ({"measurement_cross_cov": [[0.9, 0.9]]}, "not positive semidefinite"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    good = {
        "sens": Sensitivities([0, 0], [[1], [2]], responses=["x", "y"]),
        "prior": Estimate(0, std=1),
        "measured": Estimate([1, 2], std=1),
    }
    with pytest.raises(InputError, match=message):
        adjust(**good | arguments)
