"""A limit holds only on evidence, and a key that names nothing is an error."""

import pytest

T = "tensor<64x64xbf16>"
PRODUCT = f"linalg.matmul ins(%a, %w : {T}, {T}) outs(%w : {T}) -> {T}"
TWO_DEVICES = f"""
util.func public @main(%a: {T} {{iree.abi.affinity = #hal.device.promise<@npu>}}, %w: {T}) -> {T} {{
  %b = {PRODUCT}
  %t = flow.tensor.transfer %b : {T} to #hal.device.promise<@cpu>
  %c = linalg.matmul ins(%t, %t : {T}, {T}) outs(%t : {T}) -> {T}
  util.return %c : {T}
}}"""
LOWERED = f"""
func.func @main(%a: {T}, %w: {T}) -> {T} {{
  %b = acme.gemm %a, %w {{node_name = "up", address = 4}} : {T}, {T} -> {T}
  return %b : {T}
}}"""
LOOP = f"""
util.func public @main(%x: {T}, %w: {T}, %n: index) -> {T} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> ({T}) {{
    %r = flow.dispatch.region -> ({T}) {{
      %m = {PRODUCT}
      flow.return %m : {T}
    }}
    scf.yield %r : {T}
  }}
  util.return %y : {T}
}}"""
GEMM = "[[dialect]]\nop = 'acme.gemm'\nkind = 'matmul'\n"


def stored(project, dump, keys):
    """Update a model of one dump, in a config that has only these keys."""
    project.write("net.mlir", dump)
    project.write("pyproject.toml", f"[tool.npucov.models.net]\npath = 'net.mlir'\n{keys}")
    return project.run("--npucov-update")


def said(result):
    return " ".join(result.stdout.str().split())


@pytest.mark.parametrize(
    "limit", ["fail_under = 1", "budget.latency_ms = 9", "budget.fallbacks = 9"]
)
def test_a_limit_needs_a_target_that_was_named(project, mlp, limit):
    result = stored(project, mlp(), limit)
    assert result.ret == 1
    assert "the default NPU is made up. Add target =" in said(result)
    assert project.run("--npucov-update", "--npucov-target=npu.toml").ret == 0
    assert stored(project, mlp(), f"{limit}\ntarget = 'default'").ret == 0


def test_the_compilers_placement_is_evidence_of_coverage_and_not_of_time(project):
    project.write("acme.toml", GEMM)
    assert stored(project, LOWERED, "dialects = 'acme.toml'\nfail_under = 99").ret == 0
    assert stored(project, LOWERED, "dialects = 'acme.toml'\nbudget.latency_ms = 9").ret == 1


def test_no_floor_passes_until_the_config_says_which_device_is_the_npu(project):
    keys = "target = 'npu.toml'\nfail_under = 40\n"
    assert "uses the devices @cpu, @npu. Say which" in said(stored(project, TWO_DEVICES, keys))
    assert stored(project, TWO_DEVICES, f"{keys}npu_devices = ['npu']").ret == 0


def test_a_device_that_is_declared_and_got_no_work_counts_too(project):
    devices = "".join(f"util.global private @{n} : !hal.device\n" for n in ("cpu", "npu"))
    dump = f"{devices}util.func public @main(%a: {T}, %w: {T}) -> {T} {{\n%b = {PRODUCT}\nutil.return %b : {T}\n}}"
    assert "Say which" in said(stored(project, dump, "target = 'npu.toml'\nfail_under = 40"))


def test_no_budget_of_dispatches_passes_over_a_loop_of_unknown_length(project):
    assert stored(project, LOOP, "").ret == 0
    result = stored(project, LOOP, "budget.dispatches = 2")
    assert "budget.dispatches cannot be checked with 1 uncosted" in said(result)


@pytest.mark.parametrize("keys", ["", "allow_uncosted = true"])
def test_a_model_of_which_nothing_has_a_cost_is_not_stored(project, keys):
    result = stored(project, LOWERED, keys)
    assert "no kernel or weight of it has a known cost: acme.gemm at net.mlir:3" in said(result)
    assert project.baselines() == {}


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("layer = 'node_nmae'", "node_name"),
        ("layer = ['node_nmae', 'location']", "node_name"),
        ("noise = ['adress']", "address"),
    ],
)
def test_a_description_that_names_an_attribute_which_no_op_has_is_an_error(project, key, meant):
    project.write("acme.toml", GEMM + key)
    result = stored(project, LOWERED, "dialects = 'acme.toml'")
    result.stdout.fnmatch_lines(["acme.toml:4: *matches no attribute of acme.gemm*", f"*{meant}*"])
    assert result.ret == 1


def test_a_description_may_name_attributes_of_ops_that_no_model_has(project):
    project.write("acme.toml", f"{GEMM}[[dialect]]\nop = 'acme.conv'\nlayer = 'name'")
    assert stored(project, LOWERED, "dialects = 'acme.toml'").ret == 0


def test_a_device_that_no_model_has_is_an_error_and_one_model_is_enough(project):
    project.write("two.mlir", TWO_DEVICES)
    two = "[tool.npucov.models.two]\npath = 'two.mlir'"
    project.configure(two, top="npu_devices = ['npu']")
    project.update("--npucov-model=net")
    project.configure(two, top="npu_devices = ['nup']")
    project.check().stdout.fnmatch_lines(["*npu_devices has 'nup', which matches no device*"])


def test_a_device_that_is_gone_is_told_as_drift_and_is_not_stored(project):
    assert stored(project, TWO_DEVICES, "npu_devices = ['npu']").ret == 0
    project.write("net.mlir", TWO_DEVICES.replace("@npu", "@cpu"))
    assert "fell back to the host" in said(project.check())
    assert "matches no device" in said(project.check("--npucov-update"))


def test_each_report_for_people_says_that_the_default_npu_is_made_up(project, mlp, npucov):
    stored(project, mlp(), "")
    project.write("more.mlir", mlp(3))
    texts = [project.check("--npucov-report=markdown").stdout.str()]
    texts.append((project.path / "npucov.md").read_text())
    for command in ("analyze", "plan", "layers", "diff more.mlir", "dispatch --model"):
        texts.append(npucov(*command.split(), "net.mlir")[1])
    texts.append(npucov("diff", "baselines", "baselines")[1])
    assert ["made-up NPU" in text for text in texts] == [True] * 8


def test_a_users_target_named_default_is_not_called_made_up(project, mlp):
    project.write("default.toml", '[[kernel]]\nkind = "matmul"')
    assert "made-up" not in said(stored(project, mlp(), "target = 'default.toml'"))
