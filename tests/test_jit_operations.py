"""The accuracy, range and special values of each compiled elementwise operation."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from berru._graph import node as g
from berru._graph.operations import RULES
from berru._jit import Function
from graphs import elementwise, roll

EDGES = [0, 5e-324, 1e-310, 1e-200, 1e-17, 1e-8, 0.5, 1 - 1e-16, 1, 1 + 3e-16, 2, 3, 26, 700, 709.7]
EDGES += [710, 745, 746, 1e6, 1e15, 1e160, 1.7e308, np.inf, np.nan]
EDGES += [np.pi / 2, np.pi, 4 * np.pi, 100 * np.pi, 1e5 * np.pi]


def compiled(inputs, output, arrays, lanes):
    count, row = len(arrays[0]), inputs[0].size * lanes
    padded = [np.resize(array, (-(-count // row), row)) for array in arrays]
    return Function(inputs, [output], lanes)(*padded)[0].ravel()[:count]


@pytest.mark.parametrize(("lanes", "size"), [(1, 1), (8, 1), (1, 11)])
@pytest.mark.parametrize("op", RULES)
def test_operations_match_numpy(op, lanes, size):
    rng = np.random.default_rng(1)
    arity = 2 if op in ("less", "less_equal", "equal", "not_equal") else 1
    arity = max(arity, len(inspect.signature(RULES[op]).parameters) - 1)
    edges = np.meshgrid(*[np.r_[EDGES, np.negative(EDGES)]] * arity)
    arrays = [
        np.r_[edge.ravel(), rng.normal(size=6000) * 10 ** rng.uniform(-3, 3, 6000)]
        for edge in edges
    ]
    inputs = [g.variable(size) for _ in arrays]
    found = compiled(inputs, g.elementwise(op, *inputs), arrays, lanes)
    # SciPy's erfc loses digits in its tail, and flushes it to zero early.
    rtol, atol = (1e-13, 1e-308) if op == "erfc" else (2e-15, 2e-323)
    assert_allclose(found, elementwise(op, *arrays), rtol=rtol, atol=atol)


@pytest.mark.parametrize(("lanes", "size"), [(1, 1), (8, 1), (1, 11), (8, 11)])
@pytest.mark.parametrize("knots", [[], [0.0], [-1.0, 0.0, 0.0, 2.0]])
def test_lookup(knots, lanes, size):
    x, table = g.variable(size), (np.array(knots), np.arange(len(knots) + 1.0))
    points = np.array([-np.inf, -1, -0.5, 0, 1, 2, 3, np.inf, np.nan])
    found = compiled([x], g.lookup(x, table), [points], lanes)
    assert_array_equal(found, np.searchsorted(knots, points, "right"))


def test_a_value_computed_twice_equals_itself(rng):
    """The derivative of a maximum finds the larger argument by comparing it with the result."""
    x, y = g.variable(1000), g.variable(1000)
    a = x * x + y * y
    larger = g.elementwise("maximum", a, -1.0)
    same = g.elementwise("equal", larger, a) + 0 * roll(larger, 1) * g.total(larger)
    assert Function([x, y], [same])(*rng.normal(size=(2, 1000)))[0].all()
