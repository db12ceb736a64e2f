"""The formula of each of StableHLO's elementwise ops, and the steps of a scalar body."""

from pytest_npucov.graph.formula import steps_in
from pytest_npucov.importer.toolkit.computing import by_name
from pytest_npucov.importer.toolkit.facts import Unknown
from pytest_npucov.importer.toolkit.site import Site

_NAMES_BY_FORMULA = {
    "a + b": "add",
    "a - b": "subtract",
    "a * b": "multiply mulhi",
    "a * b + c": "fma",
    "a / b": "divide",
    "a % b": "remainder",
    "a ** b": "power",
    "-a": "negate",
    "a * a": "square",
    "max(a, b)": "maximum",
    "min(a, b)": "minimum",
    "min(max(b, a), c)": "clamp",
    "cmp(a)": "is_finite is_inf is_pos_inf is_neg_inf",
    "select(a, b, c)": "select",
    "logic(a, b)": "and or xor",
    "logic(a)": "not",
    "a << b": "shift_left shift_right_arithmetic shift_right_logical",
    "exp(a)": "exponential exp2 exponential_minus_one",
    "log(a)": "log log2 log_plus_one",
    "sin(a)": "sine",
    "cos(a)": "cosine",
    "erf(a)": "erf erfc",
    "atan(a, b)": "atan2",
    "round(a)": "round_nearest_afz round_nearest_even reduce_precision",
    "simple(a)": "popcnt count_leading_zeros conj",
    "special(a)": "cbrt acos acosh asin asinh atanh cosh sinh digamma lgamma erf_inv bessel_i1e",
    "special(a, b)": "zeta polygamma next_after",
    **{f"{name}(a)": name for name in "abs ceil floor sign sqrt rsqrt tan atan tanh".split()},
}
FORMULAS = by_name(_NAMES_BY_FORMULA)
IN_BODIES = FORMULAS | {
    "compare": "cmp(a, b)",
    "constant": "k",
    **dict.fromkeys(["convert", "bitcast_convert", "real", "imag"], "cast(a)"),
    **dict.fromkeys(["reshape", "broadcast_in_dim"], "move(a)"),
}


def body_steps(site: Site) -> list[str]:
    """Return what the op's body does each time that it runs."""
    steps = []
    for region in site.op.regions:
        for op in region[0].ops[:-1]:
            text = IN_BODIES.get(op.name.partition(".")[2])
            if text is None:
                raise Unknown(f"its body holds {op.name}, which has no rule there")
            steps += steps_in(text)
    return steps
