"""The derivatives of every operation of the graph, in each of the three modes."""

import math

import numpy as np
import pytest
import scipy.sparse
import sympy

from berru import ModelError, sensitivities
from berru._graph import node as graph
from berru._graph.operations import RULES
from berru._models.function import FunctionLocal
from berru._models.stage import Stage
from reference import assert_close
from symbolic import assert_derivatives, exact

# Each is what the operation does near a = 0.6, b = 1.3.
BINARY = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "scale": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "power": lambda a, b: a**b,
    "arctan2": sympy.atan2,
    "maximum": lambda a, b: b,
    "minimum": lambda a, b: a,
    "less": lambda a, b: 1,
    "less_equal": lambda a, b: 1,
    "equal": lambda a, b: 0,
    "not_equal": lambda a, b: 1,
}
UNARY = {
    "negative": lambda a: -a,
    "expm1": lambda a: sympy.exp(a) - 1,
    "log1p": lambda a: sympy.log(1 + a),
    "absolute": lambda a: a,
    "floor": lambda a: 0,
}
POINT = np.array([0.6, 1.3, 0.0])


def local_of(build, point=POINT):
    p = graph.variable(len(point))
    return FunctionLocal(Stage([], [p], build(p)), point)


def assert_matches(build, function, point=POINT):
    """Series to order 4 along a curve, and the adjoint's first and second orders."""
    local, direction = local_of(build, point), np.linspace(0.7, -0.4, len(point))
    along = exact(lambda t: function(point + t[0] * direction), [0], 4)
    assert_close(local.value, along[0], 1e-14)
    for k, found in enumerate(local.series(direction[None], 4), 1):
        assert_close(found[0], along[k][:, 0] / math.factorial(k), 1e-12)

    _, first, second = exact(function, point, 2)
    weights = np.linspace(1, 2, len(first))
    assert_close(local.gradients(weights[None])[0], weights @ first, 1e-13)
    hessian = local.curvatures(weights, np.eye(len(point)))
    assert_close(hessian[np.tril_indices(len(point))], weights @ second, 1e-13)


def curved(p):
    """Arguments with terms of second order, which a rule must carry as well."""
    return p[0] + p[2] * p[1], p[1] + p[2] * p[2]


@pytest.mark.parametrize("name", RULES)
def test_elementwise_rule(name):
    def arguments(p):
        a, b = curved(p)
        if name == "select":
            return a, b, a * b
        return (a, b) if name in BINARY else (b if name == "arccosh" else a,)

    rule = (BINARY | UNARY | {"select": lambda c, a, b: a}).get(name)
    rule = rule or getattr(sympy, name.replace("arc", "a"))
    assert_matches(
        lambda p: graph.elementwise(name, *arguments([graph.part(p, i, 1) for i in range(3)])),
        lambda p: [rule(*arguments(p))],
    )


@pytest.mark.parametrize("positions", [[2, 0], [1, 1, 0, 1], [0] * 6 + [2]])
def test_gather(positions):
    assert_matches(
        lambda p: graph.take(graph.elementwise("exp", p), np.array(positions)),
        lambda p: [sympy.exp(p[i]) for i in positions],
    )


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_matvec(kind):
    matrix = np.array([[1.0, 0, -2], [0.5, 3, 0]])
    assert_matches(
        lambda p: graph.matvec(kind(matrix), graph.elementwise("sin", p)),
        lambda p: matrix @ [sympy.sin(x) for x in p],
    )


def test_sum_and_broadcast():
    assert_matches(
        lambda p: p / graph.total(p * p), lambda p: [x / sum(y * y for y in p) for x in p]
    )


def test_lookup():
    table = np.array([0.5, 1.0]), np.array([2.0, 3.0, 5.0])
    assert_matches(
        lambda p: graph.lookup(p, table) * p * p,
        lambda p: [step * x * x for step, x in zip([3, 5, 2], p, strict=True)],
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_solve(transposed):
    def build(p):
        matrix = graph.take(p, np.array([2, 1, 0, 1]))
        return graph.solve(matrix, graph.part(p * p, 0, 2), transposed=transposed)

    def by_cramer(p):
        a, b, c, d = (p[2], p[0], p[1], p[1]) if transposed else (p[2], p[1], p[0], p[1])
        x, y = p[0] ** 2, p[1] ** 2
        return [(d * x - b * y) / (a * d - b * c), (a * y - c * x) / (a * d - b * c)]

    assert_matches(build, by_cramer)


def random_expression(rng, p):
    op, size = graph.elementwise, p.size
    steps = [
        lambda a, b: a * b,
        lambda a, b: a - graph.take(b, rng.integers(size, size=size)),
        lambda a, b: a / (1 + b * b),
        lambda a, b: op("power", 1 + a * a, op("sin", b)),
        lambda a, b: op("maximum", op("tanh", a), b),
        lambda a, b: op("select", op("less", 0, a), op("sqrt", a), b),
        lambda a, b: op("arctan2", a, 2 + op("cos", b)),
        lambda a, b: graph.matvec(rng.normal(size=(size, size)), a) + b,
        lambda a, b: a * graph.total(op("sin", b)),
    ]
    nodes = [p]
    for _ in range(12):
        nodes.append(steps[rng.integers(len(steps))](nodes[-1], nodes[rng.integers(len(nodes))]))
    return nodes[-1]


@pytest.mark.parametrize("seed", range(10))
def test_adjoints_agree_with_series_on_random_expressions(seed):
    rng = np.random.default_rng(seed)
    local = local_of(lambda p: random_expression(rng, p), rng.normal(size=5))
    directions, weights = rng.normal(size=(11, 5)), rng.normal(size=(9, 5))
    first, second = local.series(directions, 2)
    assert_close(local.gradients(weights) @ directions.T, weights @ first.T, 1e-12)
    quadratic = (local.curvatures(weights[0], directions) * directions).sum(axis=1)
    assert_close(quadratic, 2 * second @ weights[0], 1e-11)


@pytest.mark.parametrize(("n", "order"), [(2, 4), (12, 2)], ids=["series", "adjoint"])
@pytest.mark.parametrize("unused", [0.0, -1.0])
def test_a_branch_not_taken_has_no_effect(n, order, unused):
    point = [4.0] + [unused] * (n - 1)
    sens = sensitivities(lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), point, order=order)
    assert_derivatives(sens, exact(lambda x: [sympy.sqrt(x[0])], point, order))


@pytest.mark.parametrize(("n", "order"), [(2, 4), (12, 2)], ids=["series", "adjoint"])
def test_a_power_of_zero(n, order):
    times, point = np.array([0.0, 2.0]), [0.7] * n
    sens = sensitivities(lambda p: ((p[1] * times) ** p[0]).sum(), point, order=order)
    assert_derivatives(sens, exact(lambda p: [(2 * p[1]) ** p[0]], point, order))
    sens = sensitivities(lambda p: np.exp(-((times / p[1]) ** p[0])).sum(), point, order=order)
    assert_derivatives(sens, exact(lambda p: [1 + sympy.exp(-((2 / p[1]) ** p[0]))], point, order))
    sens = sensitivities(lambda p: (times ** p[0]).sum(), point, order=order)
    assert_derivatives(sens, exact(lambda p: [2 ** p[0]], point, order))


@pytest.mark.parametrize("n", [2, 12], ids=["series", "adjoint"])
def test_an_infinite_slope_is_refused_by_name(n):
    def model(p):
        return {"fine": p[1], "steep": np.sqrt(p[0])}

    with pytest.raises(ModelError, match=r"order 1 .* 'steep'"):
        sensitivities(model, np.zeros(n))


@pytest.mark.parametrize("n", [1, 40])
def test_a_root_of_zero_that_the_formula_undoes_is_refused_in_either_mode(n):
    with pytest.raises(ModelError, match="not finite"):
        sensitivities(lambda p: (np.sqrt(p) ** 2).sum(), np.zeros(n))
