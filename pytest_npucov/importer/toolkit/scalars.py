"""The scalar ops of arith, math and complex as steps, and the bodies that are made of them."""

from collections.abc import Hashable, Mapping, Sequence

from msgspec import Struct, field

from pytest_npucov.graph.work import FREE_STEPS, PREDICATES, Step
from pytest_npucov.importer.toolkit.facts import Unknown, dtype_of, tensor_of
from pytest_npucov.importer.toolkit.integers import calculate
from pytest_npucov.importer.toolkit.literals import number_of
from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.census import is_terminator
from pytest_npucov.mlir.ir import Block, Op
from pytest_npucov.mlir.syntax import integers

_NAMES_BY_STEP = {
    "add": "addf addi add",
    "sub": "subf subi sub",
    "mul": "mulf muli mul mulsi_extended mului_extended apply_scale",
    "div": "divf divsi divui ceildivsi ceildivui floordivsi div",
    "rem": "remf remsi remui",
    "neg": "negf neg",
    "abs": "absf absi abs",
    "max": "maximumf maximumnumf maxnumf maxf maxsi maxui",
    "min": "minimumf minimumnumf minnumf minf minsi minui",
    "cmp": "cmpf cmpi eq neq isnan isinf isfinite isnormal",
    "select": "select",
    "logic": "andi ori xori",
    "shift": "shli shrsi shrui",
    "cast": "extf truncf extsi extui trunci sitofp uitofp fptosi fptoui index_cast index_castui"
    " convertf create re im",
    "bitcast": "bitcast",
    "round": "round roundeven trunc",
    "floor": "floor",
    "ceil": "ceil",
    "sign": "copysign sign",
    "exp": "exp exp2 expm1",
    "log": "log log2 log10 log1p",
    "pow": "powf fpowi ipowi powi pow",
    "erf": "erf erfc",
    "atan": "atan atan2",
    "special": "asin acos sinh cosh asinh acosh atanh cbrt sincos angle",
    "simple": "ctlz cttz ctpop clampf conj addui_extended subui_extended flush_denormals"
    " scaling_extf scaling_truncf",
    **{name: name for name in ("tanh", "sin", "cos", "tan", "sqrt", "rsqrt", "fma")},
}
_STEPS = {name: step for step, names in _NAMES_BY_STEP.items() for name in names.split()}
_DIALECTS = ("arith", "math", "complex", "index", "tosa")
_INDEXING = ("linalg.index", "iree_linalg_ext.index")
_LOADING = ("tensor.extract", "memref.load")
# Where one step covers several operations on whole numbers.
_EXACT = {
    **{"andi": "and", "ori": "or", "xori": "xor", "shli": "shl", "shrsi": "shr", "shrui": "shr"},
    **{"ceildivsi": "ceildiv", "ceildivui": "ceildiv", "floordivsi": "floordiv"},
}
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()
# What `select(cmp(a, b), a, b)` is, by the predicate, and with a and b swapped.
_CHOICES = {"gt": ("max", "min"), "ge": ("max", "min"), "lt": ("min", "max"), "le": ("min", "max")}
# An upper bound that is at least this large bounds nothing. TOSA writes ReLU with one.
_LARGEST = {"f16": 65504.0, "bf16": 3.38e38, "f32": 3.4e38, "f64": 1.79e308}
FOLDS = {"add": "sum", "mul": "prod", "max": "reduce_max", "min": "reduce_min", "logic": "any"}
"""The reduction that each step makes when it accumulates."""
_IDLE = ("cf.assert",)


def step_of(op_name: str) -> str | None:
    dialect, _, name = op_name.partition(".")
    return _STEPS.get(name) if dialect in _DIALECTS else None


def body_steps(op: Op) -> list[str]:
    """Return the steps of a scalar body whose dataflow does not matter, such as a scatter's."""
    steps = []
    for inner in (inner for region in op.regions for block in region for inner in block.ops):
        if is_terminator(inner.name) or inner.name.endswith(".constant") or inner.name in _INDEXING:
            continue
        step = step_of(inner.name)
        if step is None:
            raise Unknown(f"its body holds {inner.name}, which has no rule there")
        steps += ["mul", "add"] if step == "fma" else [step]
    return steps


def calculate_op(op: Op, args: Sequence[Hashable]) -> Hashable:
    """The result of a scalar op on whole numbers, or None when it is not known."""
    name = op.name.partition(".")[2]
    is_unsigned = name.endswith("ui")
    operation = _EXACT.get(name) or step_of(op.name) or ""
    if name.endswith("f") or "fp" in name:
        return None
    if name == "cmpi":
        written = predicate_of(op)
        operation, is_unsigned = written[-2:], written.startswith("u")
    # Widths are not followed, so whatever would wrap around is not known.
    if (is_unsigned or operation == "rem") and any(isinstance(n, int) and n < 0 for n in args):
        return None
    value = calculate(operation, args)
    wraps = name == "trunci" and isinstance(value, int) and not 0 <= value < 1 << 31
    return None if wraps else value


def predicate_of(op: Op) -> str:
    """Return how a comparison compares, such as `ugt`. The generic form writes a number."""
    number = op.form.attributes.get("predicate")
    if isinstance(number, int):
        return (_FLOAT_PREDICATES if op.name == "arith.cmpf" else _PREDICATES)[number]
    return str(op.form.items[0]) if op.form.items else ""


def evaluate(site: Site, arguments: Sequence[Hashable]) -> Hashable:
    """Return what a scalar body yields for these elements of its operands."""
    block = site.op.regions[0][0]
    known = {name: facts.const for name, facts in zip(site.names, site.operands, strict=True)}
    known |= dict(zip([name for name, _ in block.arguments], arguments, strict=False))
    for op in block.ops[:-1]:
        value = calculate_op(op, [known.get(name) for name in op.operands])
        known |= dict.fromkeys(op.results[:1], value)
    return next((known.get(name) for op in block.ops[-1:] for name in op.operands), None)


class Body(Struct):
    """A scalar region as steps. An "input" step's value is an operand of the site."""

    steps: list[Step] = field(default_factory=list)
    yielded: list[int] = field(default_factory=list)
    dtypes: list[str] = field(default_factory=list)
    """The type of each step's result, where it is known."""

    def add(
        self, op: str, args: Sequence[int] = (), value: float | None = None, dtype: str = "?"
    ) -> int:
        self.steps.append(Step(op, tuple(args), value=value))
        self.dtypes.append(dtype)
        return len(self.steps) - 1

    def add_canonical(self, op: str, args: Sequence[int], dtype: str) -> int:
        """Add a step in the one form that all of its spellings share.

        `select(a > b, a, b)` is `max(a, b)`, and so is `min(max(a, b), infinity)`.
        """
        if op == "select" and len(args) == 3 and (choice := self._choice(*args)):
            op, args = choice, self.steps[args[0]].args
        if op == "max":
            args = [self._unbounded(self.steps[at], dtype, otherwise=at) for at in args]
        at = self.add(op, args, dtype=dtype)
        inner = self._unbounded(self.steps[at], dtype, otherwise=at)
        return inner if self.steps[inner].op == "max" else at

    def _choice(self, test: int, *options: int) -> str | None:
        """Return `max` or `min` if the options are the two values that the test orders."""
        choices = _CHOICES.get(self.steps[test].predicate, ())
        compared = list(map(self._identity, self.steps[test].args))
        for choice, order in zip(choices, (options, options[::-1]), strict=False):
            if compared == list(map(self._identity, order)):
                return choice
        return None

    def _identity(self, at: int) -> Hashable:
        """Return what equal values share. One number may be written as two constants."""
        step = self.steps[self.uncast(at)]
        return step if step.op == "const" and step.value is not None else at

    def _unbounded(self, step: Step, dtype: str, otherwise: int) -> int:
        """Return `a` if the step is `min(a, infinity)`."""
        if step.op == "min" and len(step.args) == 2 and dtype in _LARGEST:
            for kept, other in (step.args, step.args[::-1]):
                bound = self.steps[self.uncast(other)]
                if bound.op == "const" and (bound.value or 0) >= _LARGEST[dtype]:
                    return kept
        return otherwise

    def uncast(self, at: int) -> int:
        while self.steps[at].op == "cast" and self.steps[at].args:
            at = self.steps[at].args[0]
        return at

    def folded(self, at: int, out: int) -> int | None:
        """Return the step that `at` accumulates into `out`: the product in `out + a * b`."""
        op, args, *_ = self.steps[at]
        if op not in FOLDS or len(args) != 2:
            return None
        running = [self.steps[self.uncast(arg)] == Step("input", value=out) for arg in args]
        return args[running.index(False)] if running.count(True) == 1 else None

    def reach(self, roots: Sequence[int], *, subscripts: bool = True) -> set[int]:
        """The steps that `roots` depend on, with or without what only addresses a load."""
        found, pending = set(), list(roots)
        while pending:
            if (at := pending.pop()) not in found:
                found.add(at)
                step = self.steps[at]
                pending += step.args if subscripts or step.op != "load" else step.args[:1]
        return found

    def inputs(self, roots: Sequence[int]) -> list[int]:
        """The operands that `roots` depend on."""
        steps = (self.steps[at] for at in self.reach(roots))
        return sorted({int(step.value or 0) for step in steps if step.op == "input"})

    def formula(self, reads: Sequence[int], runs: int | Mapping[int, int]) -> tuple[Step, ...]:
        """Return the steps behind the results, each done `runs` times. Subscripts cost nothing."""
        counted = self.reach(self.yielded, subscripts=False)
        order = sorted(self.reach(self.yielded))
        places = {at: place for place, at in enumerate(order)}
        formula = []
        for at in order:
            op, args, _, value = self.steps[at]
            if op == "input":
                operand = int(value or 0)
                op, value = ("input", reads.index(operand)) if operand in reads else ("const", None)
            done = runs if isinstance(runs, int) else runs[at]
            if at not in counted or op in FREE_STEPS:
                done = 0
            formula.append(Step(op, tuple(places[arg] for arg in args), done, value))
        return tuple(formula)


def read_body(site: Site, arguments: Sequence[int]) -> Body:
    """Read the op's first region, whose arguments are elements of these operands."""
    body, op = Body(), site.op
    named: dict[str, int] = {}
    leaves: dict[str, int] = {}

    def leaf(at: int) -> int:
        tensor, const = site.operands[at]
        if site.names[at] not in leaves:
            number = float(const) if isinstance(const, int | float) else None
            made = body.add("input", value=at) if tensor else body.add("const", value=number)
            leaves[site.names[at]] = made
        return leaves[site.names[at]]

    def use(name: str) -> int:
        if name in named:
            return named[name]
        return leaf(site.names.index(name)) if name in site.names else body.add("const")

    def run(block: Block) -> list[int]:
        for inner in block.ops:
            args = [use(name) for name in inner.operands]
            if is_terminator(inner.name):
                return args
            if inner.name not in _IDLE:
                if inner.regions and inner.name != "scf.if":
                    raise Unknown(f"its body holds {inner.name}, which has no rule there")
                args += [at for region in inner.regions for at in run(region[0])]
                named.update(dict.fromkeys(inner.results, _add_step(body, inner, args)))
        return []

    if not op.regions:
        raise Unknown("it has no body")
    block = op.regions[0][0]
    declared = [name for name, _ in block.arguments] or [
        op.names[slot] for slot, _ in op.form.arguments
    ]
    for name, at in zip(declared, arguments, strict=False):
        # One value may be passed twice under different maps; only then is it two inputs.
        twin = next(n for n in arguments if site.names[n] == site.names[at])
        alike = not site.maps or site.maps[twin : twin + 1] == site.maps[at : at + 1]
        is_out = at in site.ins_and_outs[1]
        named[name] = leaf(at) if alike and not is_out else body.add("input", value=at)
    body.yielded = run(block)
    if not body.yielded and (site.results or site.ins_and_outs[1]):
        raise Unknown("its body yields nothing")
    return body


def _add_step(body: Body, op: Op, args: list[int]) -> int:
    name, items, dtype = op.name, op.form.items, _result_dtype(op)
    if name in _INDEXING:
        axis = integers(op.form.attributes.get("dim", items[0] if items else None)) or (0,)
        return body.add("index", value=axis[0])
    if name in _LOADING:
        return body.add("load", args, dtype=dtype)
    if name.endswith(".constant"):
        number = number_of(op.form.attributes.get("value", items[0] if items else None), dtype)
        return body.add("const", value=number if isinstance(number, int | float) else None)
    if name.startswith(("affine.", "tensor.dim")):
        return body.add("index", args)
    step = "select" if name == "scf.if" else step_of(name)
    if step is None:
        raise Unknown(f"its body holds {name}, which has no rule there")
    if step == "fma":
        return body.add("add", (body.add("mul", args[:2], dtype=dtype), *args[2:]), dtype=dtype)
    if name == "math.clampf":
        raised = body.add_canonical("max", args[:2], dtype)
        return body.add_canonical("min", (raised, *args[2:]), dtype)
    # The last letters of `ugt` tell the direction. How it treats a sign or a NaN is left out.
    if name in ("arith.cmpf", "arith.cmpi") and (predicate := predicate_of(op)[-2:]) in PREDICATES:
        return body.add(step, args, PREDICATES.index(predicate), dtype)
    if name == "arith.xori":  # with all ones, it is how arith writes `not`
        ones = (Step("const", value=-1), Step("const", value=1 if dtype == "i1" else -1))
        args = [at for at in args if body.steps[at] not in ones] or args
    return body.add_canonical(step, args, dtype)


def _result_dtype(op: Op) -> str:
    """Return the type of a scalar op's result. A custom form may print another type last."""
    items, written = op.form.items, next(iter(op.form.result_types), None)
    if step_of(op.name) == "cmp":
        return "i1"
    if op.name == "math.fpowi" and not op.form.is_generic and ":" in items[:-1]:
        written = items[items.index(":") + 1]
    tensor = tensor_of(written)
    return tensor.dtype if tensor else dtype_of(written)
