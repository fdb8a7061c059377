"""Exact derivatives from SymPy, as references for traced models."""

import numpy as np
import sympy

from berru import packed_indices


def exact(function, at, order):
    """The value, then each packed order, of `function(symbols)`, which gives a list."""
    symbols = sympy.symbols(f"p:{len(at)}", real=True)
    point = {symbol: sympy.Float(x, 40) for symbol, x in zip(symbols, at, strict=True)}
    known = {(): [sympy.sympify(response) for response in function(symbols)]}

    def values(index):
        if index:
            known[index] = [response.diff(symbols[index[-1]]) for response in known[index[:-1]]]
        return [float(response.xreplace(point)) for response in known[index]]

    return [np.array(values(()))] + [
        np.array([values(tuple(index)) for index in packed_indices(len(at), k).tolist()]).T
        for k in range(1, order + 1)
    ]


def assert_derivatives(sens, expected, units=None, tolerance=1e-11):
    """Each response's entries of each order agree, measured in the parameters' natural `units`."""
    np.testing.assert_allclose(sens.value, expected[0], rtol=tolerance, atol=1e-15)
    units = np.ones(len(sens.at)) if units is None else np.asarray(units, float)
    for k, tensor in enumerate(expected[1:], 1):
        factors = units[packed_indices(len(units), k)].prod(axis=1)
        size = np.abs(tensor * factors).max(axis=1, keepdims=True)
        errors = np.abs(sens.packed(k) - tensor) * factors / np.where(size > 0, size, 1)
        assert errors.max() <= tolerance, f"order {k} is off by {errors.max():.2g}"
