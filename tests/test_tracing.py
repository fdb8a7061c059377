"""Traced functions, compiled, against the same functions on plain NumPy arrays."""

import copy
import math
import pickle

import numpy as np
import pandas as pd  # noqa: F401  (for the expressions)
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import berru
from berru._graph.node import in_order, variable
from berru._graph.taylor import series
from berru._jit import Function
from berru._tracing import Argument, named, trace

RNG = np.random.default_rng(0)
X = np.array([0.3, -0.7, 1.9, 0.55, -1.25, 2.5])
DENSE = RNG.normal(size=(6, 6))
WIDE = RNG.normal(size=(4, 6))
SPARSE = sparse.csr_array(np.where(abs(DENSE) > 0.8, DENSE, 0))
KNOTS, LEVELS = np.array([-1, 0.3, 0.3, 1, 1.9]), np.array([2.0, -1, 4, 0, 3])


def traced(function, shape=X.shape, names=None):
    x = variable(math.prod(shape))
    return x, trace(function, Argument(x, shape, names), what="model")


def compiled(function, at=X, names=None):
    x, result = traced(function, np.shape(at), names)
    return Function([x], [result.node])(np.ravel(at).astype(float))[0].reshape(result.shape)


def assert_as_numpy(function, at=X):
    expected = np.array(function(at.copy()), float)
    assert_allclose(compiled(function, at), expected, rtol=1e-11, atol=1e-13, strict=True)


def operations(function, shape=X.shape):
    return [node.op for node in in_order([traced(function, shape)[1].node])]


EXPRESSIONS = """
x + 1, 1 - x, -x, +x, x * x[0], 2 / x, x / X[::-1], abs(x), x * True, x * [1, 2, 3, 4, 5, 6]
x**2, x**-3, x**0, x**1, abs(x) ** 0.5, abs(x) ** 1.7, 2**x, abs(x) ** x, x ** np.arange(6)
x % 0.4, x % -0.4, x // 0.4, np.fmod(x, 0.4), np.float64(2) * x, X - x, np.float32(2) + x
np.exp(x), np.expm1(x), np.exp2(x), np.sin(x), np.cos(x), np.tan(x), np.sinh(x), np.cosh(x)
np.log(x + 2), np.log1p(x + 2), np.log2(x + 2), np.log10(x + 2), np.sqrt(x + 2), np.cbrt(x)
np.tanh(x), np.arcsin(x / 3), np.arccos(x / 3), np.arctan(x), np.arctan2(x, x[::-1])
np.arcsinh(x), np.arccosh(x + 3), np.arctanh(x / 3), np.hypot(x, 2), np.logaddexp(900 * x, 1)
np.square(x), np.reciprocal(x), np.fabs(x), np.deg2rad(x), np.degrees(x), np.float_power(x, 2)
np.sign(x - x[0]), np.heaviside(x - x[0], 0.25), np.floor(x), np.ceil(x), np.trunc(x), np.rint(x)
special.erf(x), special.erfc(x), special.expit(x), special.expit(900 * x), special.ndtr(x)
x < 0.3, x <= 0.3, x > 0.3, x >= 0.3, x == 0.3, x != 0.3, x < np.inf, 0.3 < x
(x > 0) & (x < 1), (x < 0) | (x > 1), (x > 0) ^ (x > 1), ~(x > 0), np.logical_and(x, X > 0)
(x > 0) + (x > 1), (x > 0) * 1 + (x > 1), (x > 0).astype(float) + (x > 1), x.astype(bool)
(x > 0).sum(), (x > 0) @ (x > 1), np.any(x > 2), np.all(x > -1), ~(x > 0).max()
np.diff(x > 0), np.diff((x > 0) * 1.0)
np.where(x > 0, x, 0), np.where(X > 0, x, -1), np.where(x[0] > 0, 1, X), np.where(x, 1, 2)
np.where(x > 0, np.sqrt(abs(x)), x), np.select([x > 1, x > 0], [x, 2], -x)
np.minimum(x, 0), np.maximum(x, x[::-1]), np.clip(x, -1, 1), x.clip(0), np.clip(x, None, x[0])
np.clip(x, -np.inf, [0, 1, np.inf, 0, 1, np.inf]), np.clip(X, x[1], x[3])
x[3], x[-1], x[np.int64(2)], x[None, 2, ...][0], x.T[1], x.real[0], x[2:3].item()
x[1:], x[:0:-1], x[[0, 0, 5, 2, 2]], x[np.arange(6) > 0], np.delete(x, 2), x.take([1, 2, 3, 4, 4])
x[:, None] * x, x[:, None] + X, x.reshape(6, 1) - x.reshape(1, 6), np.subtract.outer(x, X)
np.roll(x, 2), np.flip(x), np.roll(x.reshape(2, 3), 1, axis=1).ravel(), np.insert(x[1:], 2, 7)
x.reshape(2, 3).T.flatten(), x.reshape((3, 2), order="F").ravel(), np.append(x[1:], 3)
np.pad(x, 1), np.pad(x, 1, "edge"), np.pad(x, (2, 0), "wrap"), np.pad(x, 1, mode="reflect")
np.pad(x, 1, constant_values=(3, x[2])), np.pad(x, 1, "symmetric"), np.r_[x[0], x, 1]
np.pad(x.reshape(2, 3), ((1, 0), (0, 2)), constant_values=5)
np.concatenate([x[:2], [1, x[0]], X[:2]]), np.hstack([0, x[1:-1], x[0]]), np.tile(x[:2], 3)
np.stack([x, X], axis=1), np.column_stack([x, 2 * x]), np.vstack([x, x]).T
x.repeat(2), np.tile(x, 2)
np.block([[x[0], 1], [0, x[1]]]), np.diag(x[:2]), np.triu(x[:4].reshape(2, 2))
np.split(x, 2), np.meshgrid(x[:3], x[3:])[0][:2], np.broadcast_to(x[:3], (2, 3))
np.atleast_1d(x[0]), np.squeeze(x[None, :1], 0), np.expand_dims(x[1], 0), x[:1] + x[:0].sum()
x.sum(), x.mean(), x.prod(), x.max(), np.min(x), x.std(), x.var(ddof=1), sum(x), np.add.reduce(x)
x.reshape(2, 3).sum(0), x.reshape(3, 2).mean(-1), x.reshape(3, 2).max(1), x.reshape(3, 2).prod(1)
np.tile(x, 6).reshape(2, 2, 9).sum(2), np.tile(x, 6).reshape(2, 9, 2).sum(1)
np.tile(x, 6).reshape(2, 2, 9).sum((0, 2), keepdims=True)
np.cumsum(x), x.cumprod(), np.cumsum(x.reshape(2, 3), 1).ravel(), np.add.accumulate(x)
np.diff(x, prepend=0), np.diff(x, append=x[:1]), np.diff(x, 2, prepend=[1, 2]), np.gradient(x, 0.1)
np.diff(x.reshape(2, 3), axis=0, prepend=1), *np.gradient(x.reshape(2, 3), 0.5, x[0])
np.linalg.norm(x), np.linalg.norm(x, 1), np.linalg.norm(x, np.inf), np.linalg.norm(x.reshape(2, 3))
np.trapezoid(x), np.trapezoid(x, X), np.trapezoid(X, x), np.trapezoid(x, dx=x[0])
np.polyval([1, 2, 3], x), np.polyval(x, X), np.polyval(x[:1], X), np.polyval([2], x)
DENSE @ x, x @ DENSE, DENSE.dot(x), np.dot(x, DENSE), np.outer(x, X) @ x, x @ np.outer(X, x)
x @ x, X @ x, x.dot(X), np.inner(x, x), np.vdot(x, X), np.dot(x[0], 2), np.trace(np.outer(x, X))
WIDE @ np.outer(x, X), (np.outer(x, X) @ WIDE.T).T, (x[0] * WIDE) @ np.outer(X, x)
np.outer(x, X).reshape(2, 3, 6) @ WIDE.T, DENSE.reshape(2, 3, 6) @ (x[:, None] * x[:4])
np.ones((300, 600)) @ np.tile(x, (600, 1))
np.convolve(x, [1, 2, 3, 5], "same"), np.convolve(x[:3], X, "same"), np.convolve(x[1:], x[:2])
np.convolve(x, [1, -2, 4], "valid")
SPARSE / x[0] @ x, pd.Series(X) * x
np.cross(x[:3], x[3:]), np.cross([0, 0, 1], x[:3])
SPARSE @ x, x @ SPARSE, SPARSE.dot(x), SPARSE.tocoo() @ x, sparse.dia_matrix(SPARSE) @ x
sparse.csr_matrix(SPARSE) * x, x * sparse.csc_matrix(SPARSE), (SPARSE > 0) @ x
SPARSE @ np.outer(x, X), np.outer(x, X) @ SPARSE
x[0] * SPARSE @ x, (SPARSE * x[0] - SPARSE.T) @ X, x @ (SPARSE + 2 * (x[1] * SPARSE).T / x[2])
np.linalg.solve(DENSE, x), np.linalg.solve(DENSE + np.diag(x), X), np.linalg.solve(x[0] * DENSE, x)
np.linalg.solve(DENSE + np.diag(x), np.outer(x, X)), np.linalg.inv(DENSE * x)
np.interp(x, KNOTS, LEVELS), np.interp(x, KNOTS, LEVELS, left=9, right=x[0]), np.interp(x, [0], [1])
np.interp(X, KNOTS, x[:5]), np.interp(x, KNOTS, x[1:] ** 2)
np.zeros_like(x), np.ones_like(x) + x, np.full_like(x, x[1]), np.zeros(6, like=x), np.full(6, x[0])
np.array([x[0], 2 * x[1], 3]), np.exp(np.array([x[0], x[1], x[2]])), np.array([x[0], 1, 0]) * x[:3]
np.asarray(x) ** 2, np.sin(np.asarray(x)), np.array(x) @ DENSE, np.array([x, X]).sum(0)
math.floor(x[2]), len(x), x.size, np.ndim(x), np.shape(x)[0], x.tolist()[1]
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_expression(expression):
    assert_as_numpy(eval(f"lambda x: ({expression})"))


def fills_an_empty_array(x):
    dx = np.empty_like(x)
    dx[0], dx[-1] = 0, 1.5
    dx[1:-1] = x[2:] - 2 * x[1:-1] + x[:-2]
    return dx


def writes_through_views(x):
    y = np.zeros_like(x, shape=(2, 3))
    row, flat, separate = y[1], y.ravel(), y.copy()
    row += x[:3]
    flat[::2] -= x[3:]
    y.T[0] *= 2
    y[0, [1, 1]] += x[:2]
    return y + separate


def overlaps_itself(x):
    x[1:] += x[:-1]
    x[:-1] = x[1:]
    np.multiply(x, 2, out=x)
    return x


def keeps_scalars_apart(x):
    first = kept = x[0]
    first += 1
    x[0] = 7
    return first, kept, x[0]


def copies(x):
    made = [x.copy(), copy.copy(x), copy.deepcopy(x), +x, x * 1, x.astype(float), x.flatten()]
    made += [x[:, None].sum(1), np.cumsum(x[None], 0)[0], np.clip(x, None, None), np.array(x)]
    for number, array in enumerate(made):
        array[number % 6] = number
    return [x, *made]


def unpacks_and_loops(x):
    a, b, *rest = x
    for i, value in enumerate(rest):
        a, b = b, a * value + i
    return [a, b, 4]


def fills_an_array_of_objects(x):
    y = np.array([x[0], 1.0])
    y += x[1:3]
    y[0] = y[0] * x[3]
    return y


def fills_a_mask(x):
    mask = np.zeros_like(x > 0)
    mask[:3] = x[:3]
    return mask * x


def changes_a_constant_between_uses(x):
    matrix, other, shift = DENSE.copy(), SPARSE.copy(), X.copy()
    for _ in range(2):
        x = matrix @ x + other @ x + shift
        matrix += 1
        other.data *= 2
        shift[0] = 9
    return x


@pytest.mark.parametrize(
    "function",
    [
        fills_an_empty_array,
        writes_through_views,
        overlaps_itself,
        keeps_scalars_apart,
        copies,
        unpacks_and_loops,
        fills_an_array_of_objects,
        fills_a_mask,
        changes_a_constant_between_uses,
        lambda x: 3,
        lambda x: np.zeros(2),
        lambda x: DENSE,
    ],
)
def test_statements(function):
    assert_as_numpy(function)


def random_program(seed):
    """Bounded, continuous steps on (3, 4) arrays, each taking any two earlier results."""
    rng = np.random.default_rng(seed)
    square, mask = rng.normal(size=(4, 4)) / 2, rng.random((3, 4)) < 0.5

    def assigned(a, b):
        a[1:, ::2] = b[:2, 1::2]
        return a

    def incremented(a, b):
        a[0] += np.sin(b[2])
        return a[::-1]

    steps = [
        assigned,
        incremented,
        lambda a, b: a - b[0],
        lambda a, b: np.tanh(a * b),
        lambda a, b: a / (1 + b**2),
        lambda a, b: np.exp(-abs(a)) * b[1, 2],
        lambda a, b: np.hypot(a, 1) ** np.cos(b),
        lambda a, b: np.roll(a, 1, 0) + b[:, :1],
        lambda a, b: a.T.reshape(3, 4),
        lambda a, b: np.where(mask, a, b),
        lambda a, b: np.where(a > b, a, b),
        lambda a, b: np.clip(a, -1, abs(b)),
        lambda a, b: a @ square,
        lambda a, b: np.arctan(a @ b.T) @ b / 3,
        lambda a, b: a - b.mean(0) + b.max(1, keepdims=True),
        lambda a, b: np.diff(np.pad(a, ((0, 0), (1, 0)))),
        lambda a, b: np.cumsum(a, 1) / 2,
        lambda a, b: np.concatenate([a[:, :1], b[:, 1:]], 1),
        lambda a, b: np.interp(a, [-1, 0, 2], [1, -1, 0.5]),
        lambda a, b: np.linalg.solve(np.sin(a[:, :3]) + 4 * np.eye(3), b),
    ]
    plan = [(steps[rng.integers(len(steps))], *rng.integers(n + 1, size=2)) for n in range(14)]

    def program(x):
        results = [x]
        for step, i, j in plan:
            results.append(step(results[i], results[j]))
        return results

    return program, rng.normal(size=(3, 4))


@pytest.mark.parametrize("seed", range(20))
def test_random_program(seed):
    assert_as_numpy(*random_program(seed))


@pytest.mark.parametrize(
    ("function", "coefficients"),
    [
        (special.expit, [1 / 4, 0, -1 / 48, 0]),
        (lambda x: np.logaddexp(x, 0), [1 / 2, 1 / 8, 0, -1 / 192]),
    ],
)
def test_composed_functions_are_smooth_where_their_forms_meet(function, coefficients):
    x, result = traced(function, ())
    direction = variable(1)
    (terms,) = series([result.node], {x: [direction]}, 4)
    found = Function([x, direction], terms)(np.zeros(1), np.ones(1))
    assert_allclose(np.ravel(found), coefficients, atol=1e-15)


def test_a_dict_gives_sensors():
    def observe(x):
        return {"grid": x.reshape(2, 3).T, "one": x[1], "pair": [1, x[0]]}

    sensors, values = traced(observe)[1].sensors, compiled(observe)
    assert values.shape == (9,)
    assert list(sensors) == ["grid", "one", "pair"]
    for key, expected in observe(X).items():
        assert_array_equal(values[sensors[key]], np.array(expected), strict=True)


def test_names_index_traced_and_plain_parameters():
    def model(p):
        q = p.copy()
        q["b"] *= 2
        return [p["a"] * p[1], q["b"], p[["c", "a"]].sum()]

    at, names = np.array([2.0, 3, 5]), ("a", "b", "c")
    assert_array_equal(compiled(model, at, names), [6, 6, 7])
    plain = pickle.loads(pickle.dumps(named(at, names)))
    assert model(plain) == [6, 6, 7]
    assert type(plain * 2) is type(plain[1:]) is np.ndarray
    assert type(plain.sum()) is np.float64
    with pytest.raises(berru.InputError, match="not among the parameters"):
        plain["d"]


def test_constants_are_snapshots():
    data, matrix = X.copy(), SPARSE.copy()
    x, result = traced(lambda x: matrix @ x * data)
    data[:], matrix.data[:] = 0, 0
    assert_allclose(Function([x], [result.node])(X)[0][0], SPARSE @ X * X)


def test_moves_cost_one_gather_or_none():
    assert operations(lambda x: np.roll(np.flip(x)[::-1].reshape(2, 3), 6)) == ["input"]
    assert operations(lambda x: np.pad(np.roll(x, 1), 2)[1:]) == ["input", "gather"]
    assert operations(lambda x: x[1:] * x[1:]) == ["input", "gather", "multiply"]


def test_a_large_sparse_product_is_one_node():
    matrix = sparse.eye_array(200_000, k=1)
    assert operations(lambda x: matrix @ x, (200_000,)) == ["input", "matvec"]
    assert len(operations(lambda x: x[0] * matrix @ x, (200_000,))) == 4


def test_a_long_loop_over_a_large_array():
    def loop(x):
        total = x[0]
        for i in range(1, 10_000):
            total = total + x[i]
        return total

    assert len(operations(loop, (1_000_000,))) == 20_000


def test_signals_on_numbers():
    times, values = [0, 1, 3], [5, 7, 1]
    at = [-1, 0, 0.5, 1, 2, 3, 4]
    assert_array_equal(berru.Signal(times, values, hold="previous")(at), [5, 5, 5, 7, 7, 1, 1])
    assert_array_equal(berru.Signal(times, values, hold="linear")(at), [5, 5, 6, 7, 4, 1, 1])
    jump = berru.Signal([0, 1, 1, 2], [0, 2, 10, 20], hold="linear")
    assert_array_equal(jump([0.5, 1, 1.5]), [1, 10, 15])
    assert isinstance(jump(0.5), float)
    assert berru.Signal([1], [4], hold="linear")(0) == 4


@pytest.mark.parametrize("hold", ["previous", "linear"])
@pytest.mark.parametrize("row", [(), (2,), (2, 3)])
def test_traced_signals(hold, row):
    values = np.random.default_rng(1).normal(size=(4, *row))
    signal = berru.Signal([-1, 0.3, 1, 1.9], values, hold=hold)
    assert_array_equal(signal(1), values[2])
    assert_as_numpy(lambda x: [*signal(x), signal(x[0]), *signal([x[1], 1])])
    t, result = traced(signal, ())
    lookups = [node for node in in_order([result.node]) if node.op == "lookup"]
    assert {node.args for node in lookups} == {(t,)}


def test_a_signal_copies_its_samples():
    times, values = np.arange(2.0), np.arange(2.0)
    signal = pickle.loads(pickle.dumps(berru.Signal(times, values, hold="previous")))
    linear = berru.Signal(times, values, hold="linear")
    times[:] = values[:] = 9
    assert (signal(1), linear(0.5)) == (1, 0.5)


@pytest.mark.parametrize(
    ("times", "values", "hold", "message"),
    [
        ([0, 1], [1, 2], "next", "hold is 'next'"),
        ([], [], "linear", "times has shape"),
        ([[0, 1]], [1], "linear", "times has shape"),
        ([0, 2, 1], [1, 2, 3], "linear", r"times\[2\] is 1.0, after 2.0"),
        ([0, 1, 1], [1, 2, 3], "previous", "only once"),
        ([1, 1, 1], [1, 2, 3], "linear", "only twice"),
        ([0, 1], [1, 2, 3], "linear", "a row for each of the 2 times"),
        ([0, 1], [1, np.nan], "linear", r"values\[1\] is nan"),
        ([0, np.inf], [1, 2], "linear", r"times\[1\] is inf"),
    ],
)
def test_bad_signals(times, values, hold, message):
    with pytest.raises(berru.InputError, match=message):
        berru.Signal(times, values, hold=hold)
