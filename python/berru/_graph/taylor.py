"""Taylor arithmetic: the graph of a function's series along a curve. Order 1 is its tangent."""

from collections.abc import Mapping, Sequence

from .linear import LINEAR, added, applied, product
from .node import Node, Operand, broadcast, elementwise, in_order, solve
from .operations import BRANCHES, RULES, SINGULAR

Coefficient = Node | None


def series(
    outputs: Sequence[Node], inputs: Mapping[Node, Sequence[Coefficient]], order: int
) -> list[list[Coefficient]]:
    """Coefficients 1 to `order` of each output, given those of some inputs. None is a zero.

    A coefficient is a derivative along the curve divided by its factorial. Each node is its own
    coefficient 0.
    """
    expansion, nodes = _Expansion(inputs), in_order(outputs)
    for k in range(1, order + 1):
        for node in nodes:  # In this order the recursion is only as deep as one rule.
            expansion.at(node, k)
    return [[expansion.at(node, k) for k in range(1, order + 1)] for node in outputs]


class _Expansion:
    def __init__(self, inputs: Mapping[Node, Sequence[Coefficient]]) -> None:
        self._known = {
            (node, k): coefficient
            for node, given in inputs.items()
            for k, coefficient in enumerate(given, 1)
        }

    def at(self, node: Operand | None, k: int) -> Coefficient:
        if not isinstance(node, Node):
            return None
        if k == 0:
            return node
        if (node, k) not in self._known:
            found = self._coefficient(node, k)
            self._known[node, k] = None if found is None else broadcast(found, node.size)
        return self._known[node, k]

    def _coefficient(self, y: Node, k: int) -> Coefficient:
        if y.op in LINEAR:
            return applied(y, [self.at(arg, k) for arg in y.args])
        if y.op == "solve":
            return self._solution(y, k)
        if y.op not in RULES:
            return None
        if y.op in ("multiply", "scale"):
            a, b = y.args
            return added(_times(y.op, self.at(a, j), self.at(b, k - j)) for j in range(k + 1))
        if y.op == "divide":
            a, b = y.args
            known = added(
                _times("multiply", self.at(b, j), self.at(y, k - j)) for j in range(1, k + 1)
            )
            return _times("multiply", _minus(self.at(a, k), known), 1 / b)
        if y.op == "subtract":
            return _minus(*(self.at(arg, k) for arg in y.args))
        return self._chain_rule(y, k)

    def _chain_rule(self, y: Node, k: int) -> Coefficient:
        """y' = sum of g x', so y_k = sum over j of (j / k) x_j g_(k-j), for each partial g."""
        if all(self.at(x, j) is None for x in y.args for j in range(1, k + 1)):
            return None
        op, terms = "scale" if y.op in SINGULAR else "multiply", []
        for x, partial in zip(y.args, RULES[y.op](y, *y.args), strict=True):
            if partial is None:
                continue
            if y.op in BRANCHES:
                terms.append(_times("scale", partial, self.at(x, k)))
                continue
            terms.append(_times(op, self.at(x, k), partial))
            for j in range(1, k):
                if (step := self.at(x, j)) is not None:
                    terms.append(_times(op, step * (j / k), self.at(partial, k - j)))
        return added(terms)

    def _solution(self, x: Node, k: int) -> Coefficient:
        (factors, b), transposed = x.args, x.detail
        matrix = factors.args[0]
        pairs = [(self.at(matrix, j), self.at(x, k - j)) for j in range(1, k + 1)]
        known = added(product(a, v, transpose=transposed) for a, v in pairs if a and v)
        right = _minus(self.at(b, k), known)
        return right and solve(matrix, right, transposed=transposed)


def _times(op: str, a: Operand | None, b: Operand | None) -> Coefficient:
    return None if a is None or b is None else elementwise(op, a, b)


def _minus(a: Coefficient, b: Coefficient) -> Coefficient:
    return a if b is None else -b if a is None else a - b
