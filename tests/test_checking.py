import math

import numpy as np
import pytest

import berru

AT = {"a": 0.04, "b": 1e4}


def solver(p):
    return [math.exp(p["a"]) * p["b"], p["b"] ** 2]


def by_hand(mixed=1.0, slope=1.0):
    e, b = math.exp(AT["a"]), AT["b"]
    first = [[e * b, slope * e], [0, 2 * b]]
    second = [[[e * b, mixed * e], [mixed * e, 0]], [[0, 0], [0, 2]]]
    return berru.Sensitivities(solver(AT), first, second, parameters=list(AT))


def test_traced_models_pass_to_fourth_order():
    def function(p):
        return [np.exp(-20 * p["a"]) * np.log(p["b"]), np.sin(p["a"] * p["b"] / 300), 3.0]

    check = berru.check_derivatives(function, AT, order=4)
    assert check
    assert {row.order for row in check.rows} == {0, 1, 2, 3, 4}
    assert "Passed" in repr(check)
    assert "<table>" in check._repr_html_()


def test_an_adaptive_ode_passes():
    model = berru.ODE(lambda t, x, p: [x[1], -p[0] * np.sin(x[0]) - p[1] * x[1]], [1, 0], [0, 1, 5])
    assert berru.check_derivatives(model, [9.0, 0.2], order=2)


def test_own_derivatives_of_an_untraceable_function():
    assert berru.check_derivatives(solver, AT, sens=by_hand())
    assert berru.check_derivatives(solver, dict(reversed(AT.items())), sens=by_hand())
    assert berru.check_derivatives(solver, list(AT.values()), sens=by_hand())


def test_a_wrong_slope_is_located():
    check = berru.check_derivatives(solver, AT, sens=by_hand(slope=1.001))
    wrong = [row for row in check.rows if not row.passed]
    assert not check
    assert (wrong[0].order, wrong[0].direction, wrong[0].response) == (1, "b", 0)
    assert wrong[0].difference == pytest.approx(math.exp(0.04))
    assert "WRONG" in repr(check).splitlines()[1]


def test_a_wrong_mixed_derivative_shows_only_in_the_mixtures():
    sens = by_hand(mixed=1.05)
    wrong = [row for row in berru.check_derivatives(solver, AT, sens=sens).rows if not row.passed]
    assert {(row.order, row.direction.split()[0]) for row in wrong} == {(2, "mixture")}
    assert berru.check_derivatives(solver, AT, sens=sens, order=1)


def test_a_wrong_value_fails():
    sens = berru.Sensitivities([1.1], [2.0])
    assert not berru.check_derivatives(lambda p: p[0] ** 2, [1.0], sens=sens)


def test_one_wrong_entry_in_thousands_is_found_in_few_runs(rng):
    p, runs = rng.uniform(1, 2, 5000), []

    def function(p):
        runs.append(None)
        return np.sum(p**3)

    gradient = 3 * p**2
    assert berru.check_derivatives(function, p, sens=berru.Sensitivities(np.sum(p**3), gradient))
    assert len(runs) < 60
    gradient[1234] *= -1
    assert not berru.check_derivatives(
        function, p, sens=berru.Sensitivities(np.sum(p**3), gradient)
    )


def test_higher_orders_on_a_subset_are_checked_there():
    def function(p):
        return np.exp(p[0] * p[1] + p[2])

    sens = berru.sensitivities(function, [0.5, 1, 2], order=3, subset=[2, 0])
    assert berru.check_derivatives(function, [0.5, 1, 2], sens=sens)


def test_differences_that_say_nothing_give_no_verdict():
    sens = berru.Sensitivities(1.0, [1e-9])
    with pytest.raises(berru.ModelError, match="no correct digit"):
        berru.check_derivatives(lambda p: round(1 + 1e-9 * p[0], 5), [1.0], sens=sens)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rtol": -1}, "rtol is -1"),
        ({"sens": np.eye(2)}, "sens must be"),
        ({"sens": by_hand(), "order": 3}, "order is 3"),
        ({"sens": berru.Sensitivities(1, [1, 1])}, "sens has 1 values for 2 responses"),
        ({"sens": berru.Sensitivities([1, 1], np.eye(2), at=[0, 0])}, "another point"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(berru.InputError, match=message):
        berru.check_derivatives(solver, AT, **options)
