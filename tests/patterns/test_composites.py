from collections import Counter

import pytest

from pytest_npucov.graph.kernel import leaves
from pytest_npucov.graph.kernel_name import traits_of
from pytest_npucov.importer.build import build_graph
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.mlir.reading.reader import parse_module

MODELS = ["smolvla_fp8", "tiny_decoder", "small_cnn"]


def kinds(graph):
    return [kernel.work.kind for kernel in graph.kernels]


def with_parts(kernels):
    return [found for kernel in kernels for found in (kernel, *with_parts(kernel.parts))]


@pytest.mark.parametrize(
    "lines",
    [
        "s sigmoid x; r mul.Tensor x s",
        "s sigmoid x; r mul.Tensor s x",
        "n neg x; e exp n; d add.Scalar e one one; r div.Tensor x d",
        "n neg x; e exp n; d add.Scalar e one one; s reciprocal d; r mul.Tensor s x",
    ],
)
def test_a_formula_is_found_however_it_is_spelled(analysed, lines):
    assert kinds(analysed(lines)) == ["silu"]


def test_a_name_must_be_the_same_tensor_throughout(analysed):
    lines = "s sigmoid x; a mul.Tensor x s; t sigmoid x; b mul.Tensor y t; u sigmoid y; c mul.Tensor y u"
    assert kinds(analysed(lines, results="abc")) == ["silu", "sigmoid", "elementwise", "silu"]


def test_a_part_that_is_also_read_outside_is_an_output_and_comes_first(analysed):
    graph = analysed("s sigmoid x; t tanh s; r mul.Tensor x s", results="tr")
    silu, reader = graph.kernels
    assert (silu.work.kind, silu.outputs) == ("silu", (graph.outputs[1], reader.inputs[0]))


def test_no_composite_forms_where_a_value_leaves_it_and_comes_back(analysed, patterns_of):
    patterns = patterns_of('[[patterns]]\nkind = "mine"\nformula = "exp(a) * b"')
    assert kinds(analysed("e exp x; r mul.Tensor e y", patterns)) == ["mine"]
    assert "mine" not in kinds(analysed("e exp x; t sin e; r mul.Tensor e t", patterns))


def test_attention_holds_its_softmax_and_both_products(analysed):
    (kernel,) = analysed("s mm x y; m add.Tensor s y; p softmax.int m; r mm p x").kernels
    assert kernel.work.kind == "unfused_attention"
    assert [part.work.kind for part in kernel.parts] == [
        "matmul",
        "elementwise",
        "softmax",
        "matmul",
    ]
    assert kernel.work.gemm_flops == 2 * (2 * 8 * 8 * 8)


@pytest.mark.parametrize(("step", "mask"), [("add.Tensor s y", True), ("mul.Scalar s one", False)])
def test_unfused_attention_tells_whether_it_has_a_mask(analysed, step, mask):
    lines = f"q exp x; k sin x; v cos x; s mm q k; m {step}; p softmax.int m; r mm p v"
    assert analysed(lines).kernels[-1].work.traits.mask is mask


def test_a_composite_has_the_traits_of_its_main_part(sample):
    kernels = sample("tiny_decoder", "global-opt").graph.kernels
    assert {k.work.traits.axes for k in kernels if k.work.kind == "rms_norm"} == {(-1,)}


def test_a_router_between_two_weights_is_no_attention(analysed):
    graph = analysed("s mm x gate.weight; p softmax.int s; r mm p experts.weight")
    assert kinds(graph) == ["matmul", "softmax", "matmul"]


def test_a_users_pattern_is_made_of_whole_kinds_at_every_level(sample, level, patterns_of):
    patterns = patterns_of('[[patterns]]\nkind = "swiglu"\nformula = "silu(gate) * up"')
    graph = analyse(sample("tiny_decoder", level).build(), patterns)
    found = [kernel for kernel in graph.kernels if kernel.work.kind == "swiglu"]
    assert [k.layer for k in found] == [f"model.model.layers.{n}.mlp" for n in (0, 1)]
    assert [part.work.kind for part in found[0].parts] == ["silu", "elementwise"]


def test_smolvla_has_the_composites_of_its_architecture(sample):
    found = Counter(k.work.kind for k in with_parts(sample("smolvla_fp8", "input").graph.kernels))
    assert (found["layer_norm"], found["rms_norm"], found["gelu"], found["softmax"]) == (
        75,
        64,
        36,
        23,
    )


@pytest.mark.parametrize("level", ["input", "global-opt"])
def test_each_quantised_linear_layer_of_smolvla_is_one_kernel(sample, level):
    found = Counter(kinds(sample("smolvla_fp8", level).graph))
    by_kind = sample("smolvla_fp8", level).truth["gemm_by_kind"]
    assert found["mx_fp8_linear"] == by_kind["linear"]["ops"]
    assert found["dynamic_int8_matmul"] == by_kind["int8_matmul"]["ops"]
    assert 2 * found["unfused_attention"] == by_kind["batch_matmul"]["ops"]


@pytest.mark.parametrize(
    ("model", "counts"),
    [
        ("tiny_decoder", {"rms_norm": 5, "silu": 2, "rope": 4}),
        ("small_cnn", {"batch_norm": 5, "relu": 5}),
    ],
)
def test_composites_have_the_same_names_at_every_level(sample, model, level, counts):
    found = Counter(kinds(sample(model, level).graph))
    assert {kind: found[kind] for kind in counts} == counts


@pytest.mark.parametrize("model", MODELS)
def test_every_kernel_and_flop_is_counted_once(sample, model, level):
    def flops(graph):
        return sum(k.work.flops * k.trips for k in graph.kernels if not k.load_time)

    found = sample(model, level)
    assert Counter(leaves(found.graph.kernels)) == Counter(found.plain.kernels)
    assert flops(found.graph) == flops(found.plain)


@pytest.mark.parametrize("model", MODELS)
def test_producers_still_come_first(sample, model, level):
    made = set()
    for kernel in sample(model, level).graph.kernels:
        assert made.issuperset(buffer for buffer in kernel.inputs if buffer.producer)
        made.update(kernel.outputs)


def test_a_composite_does_not_cost_the_dequantisation_that_was_hoisted(sample):
    def is_hoisted(linear):
        return any(b.producer and b.producer.load_time for b in linear.inputs)

    kernels = sample("smolvla_fp8", "global-opt").graph.kernels
    linear = next(
        k for k in kernels if k.layer.endswith("text_model.layers.0.self_attn.q_proj") and k.parts
    )
    tokens, width = 241, 960
    assert (linear.work.kind, is_hoisted(linear)) == ("mx_fp8_linear", True)
    assert linear.work.flops == 2 * tokens * width * width
    assert linear.work.bytes == 2 * (2 * tokens * width + width * width)


def test_what_the_compiler_lowered_only_in_part_stays_apart(sample):
    graph = sample("tiny_decoder", "input").build()
    next(kernel for kernel in graph.kernels if kernel.work.detail == "rsqrt").lowered = True
    assert kinds(analyse(graph)).count("rms_norm") == 4


def test_a_name_is_not_both_a_number_and_a_tensor(analysed):
    # The sigmoid is SiLU's formula with 1 for the first x.
    lines = "n neg x; e exp n; d add.Scalar e one one; s reciprocal d"
    assert kinds(analysed(lines)) == ["sigmoid"]


@pytest.mark.parametrize(("step", "mask"), [("add.Tensor s y", True), ("mul.Scalar s one", False)])
def test_a_mask_shows_when_queries_keys_and_values_are_one_tensor(analysed, step, mask):
    lines = f"s mm x x; m {step}; p softmax.int m; r mm p x"
    assert analysed(lines).kernels[-1].work.traits.mask is mask


def chosen(test, options):
    text = f"""func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {{
      %z = stablehlo.constant dense<0.0> : tensor<8xf32>
      %c = stablehlo.compare {test} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
      %r = stablehlo.select %c, {options} : tensor<8xi1>, tensor<8xf32>
      return %r : tensor<8xf32>
    }}"""
    return analyse(build_graph(parse_module(text))).kernels


@pytest.mark.parametrize(
    ("test", "options"),
    [("GT, %x, %z", "%x, %z"), ("LT, %x, %z", "%z, %x"), ("LT, %z, %x", "%x, %z")],
)
def test_a_compare_and_a_select_of_two_ops_are_a_relu_of_one_flop_each(test, options):
    (kernel,) = chosen(test, options)
    assert (kernel.work.kind, kernel.work.flops) == ("relu", 8)


def test_unfused_attention_has_no_rank_since_its_parts_are_reshaped_at_will(analysed):
    (kernel,) = analysed("s mm x y; p softmax.int s; r mm p x").kernels
    assert (kernel.work.kind, traits_of(kernel).get("rank")) == ("unfused_attention", None)


@pytest.mark.parametrize(
    ("test", "options", "names"),
    [
        ("LT, %x, %z", "%x, %z", ["elementwise:min"]),
        ("GT, %x, %z", "%z, %x", ["elementwise:min"]),
        ("NE, %x, %z", "%x, %z", ["elementwise:cmp", "elementwise:select"]),
    ],
)
def test_with_another_predicate_a_choice_of_zero_is_no_relu(test, options, names):
    kernels = chosen(test, options)
    assert [f"{kernel.work.kind}:{kernel.work.detail}" for kernel in kernels] == names


def test_a_cumulative_product_is_not_the_scale_of_a_pattern(analysed):
    lines = "s sigmoid c; r mul.Tensor x s"
    assert kinds(analysed(f"c mul.Scalar x zero; {lines}")) == ["gelu"]
    assert kinds(analysed(f"c cumprod x one none; {lines}"))[0] == "scan"


@pytest.mark.parametrize(("window", "padding", "is_norm"), [(8, 0, True), (3, 1, False)])
def test_a_mean_over_neighbours_makes_no_norm(window, padding, is_norm):
    x = "tensor<1x8x1x4xf32>"
    mean = "tensor<1x1x1x4xf32>" if is_norm else x
    pool = f"kernel = array<i64: {window}, 1>, pad = array<i64: {padding}, {padding}, 0, 0>"
    text = f"""func.func @main(%x: {x}) -> {x} {{
      %s = tosa.mul %x, %x : ({x}, {x}) -> {x}
      %m = tosa.avg_pool2d %s {{{pool}}} : ({x}) -> {mean}
      %i = tosa.rsqrt %m : ({mean}) -> {mean}
      %r = tosa.mul %x, %i : ({x}, {mean}) -> {x}
      return %r : {x}
    }}"""
    assert (kinds(analyse(build_graph(parse_module(text)))) == ["rms_norm"]) == is_norm
