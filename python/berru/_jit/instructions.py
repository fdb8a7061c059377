"""The graph's elementwise operations in LLVM's IR: some inline, and the rest as calls."""

VECTOR = "<8 x double>"
MASK = "<8 x i1>"
INDEX_VECTOR = "<8 x i64>"

ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
INTRINSICS = {"sqrt": "sqrt", "absolute": "fabs", "floor": "floor"}
COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
EXTREMES = {"maximum": "ogt", "minimum": "olt"}


def _declared(name: str, arity: int) -> list[str]:
    types = {"f64": "double", "v8f64": VECTOR}
    return [f"{t} @llvm.{name}.{suffix}({', '.join([t] * arity)})" for suffix, t in types.items()]


DECLARATIONS = "\n".join(
    f"declare {signature}"
    for signature in [
        *(signature for name in INTRINSICS.values() for signature in _declared(name, 1)),
        *_declared("fmuladd", 3),
        "i64 @llvm.smax.i64(i64, i64)",
        "i64 @llvm.smin.i64(i64, i64)",
        f"{VECTOR} @llvm.masked.load.v8f64.p0(ptr, i32, {MASK}, {VECTOR})",
        f"{INDEX_VECTOR} @llvm.masked.load.v8i64.p0(ptr, i32, {MASK}, {INDEX_VECTOR})",
        f"{VECTOR} @llvm.masked.gather.v8f64.v8p0(<8 x ptr>, i32, {MASK}, {VECTOR})",
        f"void @llvm.masked.store.v8f64.p0({VECTOR}, ptr, i32, {MASK})",
    ]
)

_COSTS = {
    **dict.fromkeys([*ARITHMETIC, *INTRINSICS, *COMPARISONS, *EXTREMES], 1),
    **dict.fromkeys(["copy", "negative", "select", "scale", "gather", "sum"], 1),
    "divide": 4,
    "sqrt": 8,
}
_CALL_COST = 40


def cost_of(op: str) -> int:
    """Roughly, in additions."""
    return _COSTS.get(op, _CALL_COST)
