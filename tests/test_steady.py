import numpy as np
import pytest
import scipy.sparse
import sympy

from berru import InputError, ModelError, Steady, _core, sensitivities
from berru._graph import node as graph
from berru._models.sparsity import JacobianPlan
from berru._models.stage import Stage
from reference import assert_close
from symbolic import assert_derivatives, exact


@pytest.mark.parametrize(("n", "density"), [(1, 1), (3, 1), (40, 0.1), (90, 1), (300, 0.01)])
def test_the_jacobian_solves_in_any_units(rng, threads, n, density):
    core = rng.normal(size=(n, n)) * (rng.random((n, n)) < density) + 3 * np.roll(np.eye(n), 1, 0)
    rows, columns = 10 ** rng.uniform(-12, 12, (2, n, 1))
    u, point = graph.variable(n), rng.uniform(1, 2, n)
    matrix = scipy.sparse.csr_array(rows * core * columns.T)
    plan = JacobianPlan(Stage([], [u], graph.matvec(matrix, u * u)), u)
    jacobian = _core.Jacobian(plan.tangent.kernel, plan.sparsity)
    jacobian.evaluate([point])
    assert jacobian.factor(0.0, 0.5)
    right = rng.normal(size=(n, 11))
    for transposed, layout in [(False, "C"), (True, "F")]:
        before, after = (columns, rows) if transposed else (rows, columns)
        solved = np.array(before * right, order=layout)
        jacobian.solve(solved, transposed)
        plain = core * point
        assert_close(solved * after, np.linalg.solve(plain.T if transposed else plain, right))

    assert jacobian.factor(4.0, 0.0)
    solved = right.copy()
    jacobian.solve(solved, False)
    assert_close(solved, right / 4, 1e-15)
    assert not jacobian.factor(0.0, 0.0)
    assert not jacobian.factor(1.0, np.nan)


@pytest.mark.parametrize("units", [(1, 1), (1e-15, 1e12)])
def test_a_small_system_to_order_four(units):
    def residual(u, p):
        x, y = u[0] / units[0], u[1] / units[1]
        return [1e9 * (x * x - p[0] * x - p[1]), 1e-9 * (np.exp(y) - x * p[2])]

    def solution(p):
        x = (p[0] + sympy.sqrt(p[0] ** 2 + 4 * p[1])) / 2
        return [x, p[0] * sympy.log(x * p[2])]

    model = Steady(
        residual,
        lambda p: [(p[0] + 5) * units[0], 0.0],
        observe=lambda u, p: {"x": u[0] / units[0], "y": p[0] * u[1] / units[1]},
    )
    point = [1.0, 2.0, 3.0]
    sens = sensitivities(model, point, order=4)
    assert sens.responses == ("x", "y")
    assert_derivatives(sens, exact(solution, point, 4))
    assert_close(model(point), [2, np.log(6)], 1e-15)


def laplacian(u):
    edged = np.pad(u, 1)
    return edged[2:, 1:-1] + edged[:-2, 1:-1] + edged[1:-1, 2:] + edged[1:-1, :-2] - 4 * u


@pytest.mark.parametrize(("side", "order"), [(12, 4), (200, 1)])
def test_nonlinear_conduction_on_a_grid(side, order):
    # With a conductivity of 1 + b u, the potential u + b u^2 / 2 is the source's own sine wave.
    wave = np.sin(np.pi * np.arange(1, side + 1) / (side + 1))
    mode, eigenvalue = np.outer(wave, wave), 8 * np.sin(np.pi / (2 * side + 2)) ** 2
    model = Steady(
        lambda u, p: laplacian(u + p[1] * u**2 / 2) + p[0] * eigenvalue * mode,
        np.zeros((side, side)),
        observe=lambda u, p: u[3, 4:6],
    )
    expected = exact(
        lambda p: [(sympy.sqrt(1 + 2 * p[0] * p[1] * w) - 1) / p[1] for w in mode[3, 4:6]],
        [2.0, 0.5],
        order,
    )
    assert_derivatives(sensitivities(model, [2.0, 0.5], order=order), expected, tolerance=1e-10)


def test_the_adjoint_with_a_parameter_for_each_cell(rng):
    # The sum of u^3 is weights @ p^2, and the response is p[0] times that.
    p, n = rng.uniform(1, 2, 100), 100
    matrix = 3 * np.eye(n) - np.eye(n, k=1) - 0.5 * np.eye(n, k=-1)
    sparse, weights = scipy.sparse.csr_array(matrix), np.linalg.inv(matrix).sum(axis=0)
    model = Steady(
        lambda u, p: sparse @ u**3 - p**2, np.ones(n), observe=lambda u, p: p[0] * (u**3).sum()
    )
    sens, first = sensitivities(model, p, order=2), np.eye(n)[0]
    assert_close(sens.first[0], 2 * p[0] * weights * p + first * (weights @ p**2), 1e-13)
    cross = np.outer(first, 2 * weights * p)
    assert_close(sens.dense(2)[0], np.diag(2 * p[0] * weights) + cross + cross.T, 1e-12)


def test_unknowns_that_are_zero_at_the_solution():
    x = np.linspace(-1, 1, 101)

    def residual(u, p):
        w = np.sinh(u)
        return np.concatenate([u[:1], np.diff(w, 2) - p[0] * np.diff(x**3, 2), u[-1:]])

    assert_close(Steady(residual, np.cos(x))([3.0]), np.arcsinh(3 * (x**3 - x)), 1e-12)


@pytest.mark.parametrize(
    ("residual", "guess", "root"),
    [
        (lambda u, p: np.arctan(u - p), 30.0, 2),
        (lambda u, p: np.log(u) + 20 * p, 1.0, np.exp(-40)),
        (lambda u, p: np.exp(u) - p, -30.0, np.log(2)),
        (lambda u, p: np.sinh(u - 1e9) - p, 1e9, 1e9 + np.arcsinh(2)),
        (lambda u, p: np.exp(u) - 1 + 0 * p, 1.0, 0),
        (lambda u, p: u + u**3 * p, 1.0, 0),
    ],
)
def test_hard_starts(residual, guess, root):
    assert_close(Steady(residual, guess)(2.0), [root], 1e-14)


def insulated(u, p):
    flux = np.linspace(0.3, 1.7, 99) * np.diff(u)
    return np.diff(np.pad(flux, 1)) + p[0]


@pytest.mark.parametrize(
    ("residual", "guess", "message"),
    [
        (lambda u, p: u**2 + p, [0.7], r"did not converge.*u\[0\]"),
        (lambda u, p: u**2 - p, [0.0], "singular or not finite at the guess"),
        (lambda u, p: np.log(u) - p, [1.0, -1.0], r"residual\[1\] is nan at the guess"),
        (lambda u, p: u**2 - 2 * u + p, [3.0], "singular"),
        (lambda u, p: (u - p) ** 2, [3.0], "singular"),
        (insulated, np.zeros(100), "singular"),
    ],
)
def test_failures_give_their_cause(residual, guess, message):
    with pytest.raises(ModelError, match=message):
        sensitivities(Steady(residual, guess), [1.0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"residual": None}, "residual must be a function"),
        ({"observe": [0]}, "observe must be a function"),
        ({"guess": [np.inf]}, r"guess\[0\] is inf"),
        ({"guess": []}, "guess is empty"),
        ({"residual": lambda u, p: u[:1]}, "needs 2 equations"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        Steady(**{"residual": lambda u, p: u - p, "guess": [1, 2]} | options)([1.0])
