"""Values of ODE models."""

import numpy as np
import pytest
import scipy.integrate

from berru import ODE, InputError, ModelError, Signal, sensitivities
from reference import assert_close


def logistic(t, x, p):
    return p[0] * x * (1 - x) * np.cos(t)


def logistic_solution(t, rate, start=0.1):
    return 1 / (1 + (1 / start - 1) * np.exp(-rate * np.sin(t)))


def classical_step(f, t, x, h):
    k1 = f(t, x)
    k2 = f(t + h / 2, x + h / 2 * k1)
    k3 = f(t + h / 2, x + h / 2 * k2)
    return x + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(t + h, x + h * k3))


def test_rk4_takes_exactly_the_classical_steps_and_steps_aside_for_outputs():
    def f(t, x):
        return logistic(t, x, [2.0])

    states = [np.array([0.1, 0.7])]
    for k in range(10):
        states.append(classical_step(f, 1 + 0.1 * k, states[-1], 0.1))
    expected = [
        states[0],
        states[3],
        states[3],
        classical_step(f, 1.4, states[4], 0.03),
        states[10],
    ]
    model = ODE(logistic, [0.1, 0.7], [1, 1.3, 1.3, 1.43, 2], t0=1, dt=0.1, method="rk4")
    assert_close(model([2.0]), np.ravel(expected), 1e-14)


@pytest.mark.parametrize(
    ("method", "order"), [("euler", 1), ("rk4", 4), ("dopri5", 5), ("sdirk4", 4)]
)
def test_convergence_orders(method, order):
    times = np.arange(1.0, 5)
    errors = [
        np.abs(
            ODE(logistic, 0.1, times, dt=dt, method=method)([2.0]) - logistic_solution(times, 2)
        ).max()
        for dt in (1 / 32, 1 / 64)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize("method", ["auto", "sdirk4"])
@pytest.mark.parametrize("rtol", [1e-5, 1e-8, 1e-11])
def test_error_control(method, rtol):
    times = np.linspace(0, 9, 4)
    values = ODE(logistic, 0.1, times, method=method, rtol=rtol)([2.0])
    np.testing.assert_allclose(values, logistic_solution(times, 2), rtol=30 * rtol)


@pytest.mark.parametrize("unit", [1e-27, 1, 1e15])
@pytest.mark.parametrize("second", [1e-9, 1e7])
def test_units_of_state_and_time_do_not_matter(unit, second):
    def chain(t, x, p):
        return np.array([-p[0] * x[0], p[0] * x[0] - 2 * p[0] * x[1]]) / second

    values = ODE(chain, [unit, 0], [3 * second])([1.0])
    np.testing.assert_allclose(values / unit, [np.exp(-3), np.exp(-3) - np.exp(-6)], rtol=1e-7)


def test_derivatives_are_accurate_where_the_state_sits_at_equilibrium():
    times = np.array([0.01, 0.05, 3])
    sens = sensitivities(ODE(lambda t, y, p: -50 * (y - 1) + p[0], 1, times), [0.0])
    assert_close(sens.value, np.ones(3), 1e-14)
    np.testing.assert_allclose(sens.first[:, 0], -np.expm1(-50 * times) / 50, rtol=1e-7)


def test_higher_derivatives_are_accurate_where_the_lower_ones_vanish():
    model = ODE(lambda t, y, p: -50 * (y - 1) + p[0] * p[1] ** 2, 1, [0.05, 3])
    third = sensitivities(model, [0.0, 0.0], order=3).dense(3)
    np.testing.assert_allclose(third[:, 0, 1, 1], -np.expm1(-50 * model.times) / 25, rtol=1e-7)


PULSE = Signal([0, 1800, 1830], [0, 1, 0], hold="previous")


@pytest.mark.parametrize(
    "pulse",
    [
        PULSE,
        lambda t: PULSE((2 * t + 6) / 2 - 3),
        lambda t: np.where((t >= 1800) & (t < 1830), 1.0, 0.0),
    ],
)
@pytest.mark.parametrize("options", [{}, {"dt": 47.0}, {"method": "sdirk4"}])
def test_a_short_pulse_is_never_stepped_over(pulse, options):
    model = ODE(lambda t, x, p: p[0] * pulse(t) - x / 2000, 0, [3600], **options)
    exact = 2000 * (np.exp(-1770 / 2000) - np.exp(-1800 / 2000))
    assert model([1.0]) == pytest.approx(exact, rel=1e-7)
    assert sensitivities(model, [1.0]).first[0] == pytest.approx(exact, rel=1e-7)


def test_ramps_delays_and_periodic_switches_end_their_steps():
    ramp = Signal([10, 10.1, 10.2], [0, 1, 0], hold="linear")
    model = ODE(
        lambda t, x, p: [ramp(t - 500), np.floor(t / 300), np.maximum(t - 999, 0)],
        [0, 0, 0],
        [1000],
        dt=70,
    )
    assert_close(model(), [0.1, 300 + 600 + 300, 0.5], 1e-12)


@pytest.mark.parametrize("options", [{}, {"dt": 47.0}])
def test_a_pulse_that_the_parameters_place_is_never_stepped_over(options):
    spike = Signal([0, 0.5, 1], [0, 2, 0], hold="linear")
    model = ODE(lambda t, x, p: spike(t - p[0]) * t, 0, [3600], **options)
    sens = sensitivities(model, [1234.0])
    assert_close([sens.value, sens.first[0]], [[1234.5], [1]], 1e-11)
    gate = ODE(
        lambda t, x, p: np.where((t > p[0]) & (t < p[0] + p[1]), 1.0, 0), 0, [3600], **options
    )
    assert gate([100, 0.25]) == pytest.approx(0.25)
    with pytest.raises(InputError, match="order 1"):
        sensitivities(gate, [100, 0.25])


def test_periodic_pulses_are_never_stepped_over():
    daily = Signal([0, 700, 701], [0, 1, 0], hold="previous")

    def rhs(t, x, p):
        dose = np.where((t % 1000 > 300) & (t % 1000 < 300.5), 1.0, 0)
        return [dose, daily(t % 1000), np.where(np.sin(np.pi * t / 1000) > 0.5, 1.0, 0)]

    assert_close(ODE(rhs, [0, 0, 0], [10_000])(), [5, 10, 10_000 / 3], 1e-12)


def test_a_stiff_state_that_barely_feels_its_parameter():
    model = ODE(lambda t, y, p: np.cos(t) - p[0] * (y - np.sin(t)), 0, [10])
    sens = sensitivities(model, [1e6], order=2)
    assert sens.value == pytest.approx(np.sin(10), abs=1e-8)
    assert abs(1e6 * sens.first[0, 0]) < 1e-7


def test_a_smooth_pulse_from_rest_is_found():
    model = ODE(lambda t, x, p: np.exp(-(((t - 1800) / 10) ** 2)), 0, [3600])
    assert model() == pytest.approx(10 * np.pi**0.5, rel=1e-6)


def robertson(t, y, p):
    a, b, c = p[0] * y[0], p[1] * y[1] * y[2], p[2] * y[1] ** 2
    return [b - a, a - b - c, c]


def test_the_default_copes_with_robertson():
    rates, times = np.array([0.04, 1e4, 3e7]), [0.4, 40, 4e5, 4e10]

    def radau(p):
        options = {"method": "Radau", "rtol": 1e-10, "atol": 1e-20, "args": (p,), "t_eval": times}
        return scipy.integrate.solve_ivp(
            robertson, (0, times[-1]), [1, 0, 0], **options
        ).y.T.ravel()

    sens = sensitivities(ODE(robertson, [1, 0, 0], times), rates)
    np.testing.assert_allclose(sens.value, radau(rates), rtol=1e-6)
    step = 1e-3 * rates * [1, -1, 0.5]
    difference = (radau(rates + step) - radau(rates - step)) / 2
    np.testing.assert_allclose(sens.first @ step, difference, rtol=1e-4, atol=1e-13)


def test_long_fixed_steps_on_robertson():
    values = ODE(robertson, [1, 0, 0], [40], dt=0.1, method="sdirk4")([0.04, 1e4, 3e7])
    np.testing.assert_allclose(values, [0.7158271, 9.185535e-6, 0.2841637], rtol=1e-4)


@pytest.mark.parametrize("n", [5, 600])
def test_stiff_diffusion_with_a_sparse_jacobian(n):
    def heat(t, u, p):
        return p[0] * (n + 1) ** 2 * np.diff(np.pad(u, 1), 2)

    mode = np.sin(np.pi * np.arange(1, n + 1) / (n + 1))
    rate = 4 * (n + 1) ** 2 * np.sin(np.pi / (2 * n + 2)) ** 2
    sens = sensitivities(ODE(heat, mode, [0.2]), [1.0])
    assert_close(sens.value, np.exp(-0.2 * rate) * mode, 1e-7)
    assert_close(sens.first[:, 0], -0.2 * rate * sens.value, 1e-6)


def test_shapes_names_sensors_and_a_start_that_depends_on_parameters():
    model = ODE(
        lambda t, x, p: -p["k"] * x,
        lambda p: p["a"] * np.arange(1.0, 7).reshape(2, 3),
        [0, 1],
        observe=lambda t, x, p: {"corner": x[1, 2] + t, "top": x[0]},
    )
    decayed = 2 * np.exp(-0.5)
    expected = [12, 2, 4, 6, 6 * decayed + 1, decayed, 2 * decayed, 3 * decayed]
    assert_close(model({"a": 2, "k": 0.5}), expected, 1e-8)
    assert_close(model.with_times([1])({"k": 0.5, "a": 2}), expected[4:], 1e-8)
    assert sensitivities(model, {"a": 2, "k": 0.5}).responses[4:6] == ("corner[1]", "top[1, 0]")


def test_changed_data_is_not_stale():
    rates = np.array([1.0, 2.0])
    model = ODE(lambda t, x, p: -rates * x, [1, 1], [1])
    assert_close(model(), np.exp([-1, -2]), 1e-8)
    rates[1] = 3
    assert_close(model(), np.exp([-1, -3]), 1e-8)


@pytest.mark.parametrize(("options", "when"), [({}, "(0.49999|0.5)"), ({"dt": 1e-3}, "0.50[0-9]")])
def test_a_run_that_blows_up_says_when_and_where(options, when):
    model = ODE(lambda t, x, p: [-x[0], p[0] * x[1] ** 2, 0], [1, 1, 1], [2], **options)
    with pytest.raises(ModelError, match=rf"x\[1\].*t = {when}"):
        model([2.0])


def test_an_observation_that_is_not_finite_says_when():
    with pytest.raises(ModelError, match=r"observe.*t = 2"):
        ODE(lambda t, x, p: -1, 1.5, [1, 2], observe=lambda t, x, p: np.log(x))()


@pytest.mark.parametrize("options", [{}, {"dt": 0.01}])
def test_derivatives_across_a_jump_that_moves_with_the_parameters_are_refused(options):
    heater = ODE(lambda t, x, p: np.where(t < p[0], 1.0, 0.0), 0, [2], **options)
    with pytest.raises(InputError, match="order 1"):
        sensitivities(heater, [1.003])

    # A kink leaves the first derivative right: x(2) = (2 - p)^2 / 2.
    ramp = ODE(lambda t, x, p: np.maximum(t - p[0], 0), 0, [2], **options)
    assert sensitivities(ramp, [0.5]).first[0] == pytest.approx(-1.5, rel=1e-2 if options else 1e-6)
    with pytest.raises(InputError, match="order 2"):
        sensitivities(ramp, [0.5], order=2)


def test_a_kink_that_is_never_crossed_is_harmless():
    model = ODE(lambda t, x, p: -p[0] * np.maximum(x, 0), 1, [1])
    assert_close(sensitivities(model, [0.7], order=4).packed(4), [[np.exp(-0.7)]], 1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rhs": 3}, "rhs must be a function"),
        ({"rhs": lambda t, x, p: x[:1]}, r"rhs returns shape \(1,\); a state of shape \(2,\)"),
        ({"x0": [1, np.nan]}, r"x0\[1\] is nan"),
        ({"x0": []}, "x0 is empty"),
        ({"times": []}, "at least one time"),
        ({"times": [2, 1]}, "cannot decrease"),
        ({"t0": 5}, "before t0 = 5"),
        ({"dt": -1}, "dt is -1"),
        ({"dt": 1e-15}, "GB of memory"),
        ({"method": "rk4"}, "needs dt"),
        ({"method": "RK45"}, "'dopri5'"),
        ({"rtol": 1e-20}, "from 1e-13"),
        ({"atol": [1, 2, 3]}, r"atol has shape \(3,\)"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    with pytest.raises(InputError, match=message):
        ODE(**{"rhs": lambda t, x, p: -x, "x0": [1, 1], "times": [1]} | change)([1.0])


@pytest.mark.parametrize("rhs", [lambda t, x, p: 1 / (t - 1.1), lambda t, x, p: -0.5 / 1.1 / x])
def test_a_singularity_is_never_stepped_across(rhs):
    with pytest.raises(ModelError, match=r"t = 1\.1"):
        ODE(rhs, 1, [2])()
