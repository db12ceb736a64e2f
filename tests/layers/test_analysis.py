from collections import Counter

import pytest

from pytest_npucov.graph.kernel import leaves
from pytest_npucov.layers.analysis import analyse
from pytest_npucov.layers.tree import modules_of


def block(n, x, transposed=False):
    return (
        f"a{n} linear {x} layers.{n}.mlp.up.weight; b{n} relu a{n};"
        f"c{n} linear b{n} layers.{n}.mlp.down.weight;"
        + (f"t{n} t c{n}; r{n} add.Tensor {x} t{n}" if transposed else f"r{n} add.Tensor {x} c{n}")
    )


def layers(graph):
    return [kernel.layer for kernel in graph.kernels]


def gemm_flops(graph):
    found = Counter()
    for kernel in graph.kernels:
        found[kernel.layer] += kernel.work.gemm_flops * kernel.trips * (not kernel.load_time)
    return +found


def nameless(graph):
    for weight in graph.weights:
        weight.name = ""
    return graph


@pytest.mark.parametrize("model", ["tiny_decoder", "small_cnn"])
def test_gemm_flops_are_in_the_modules_that_pytorch_names(sample, model, level):
    found = sample(model, level)
    assert gemm_flops(found.graph) == found.truth["gemm_flops_by_module"]


def test_so_are_smolvlas_but_for_attention_that_its_wrapper_computes(sample, level):
    found = sample("smolvla_fp8", level)
    got, want = gemm_flops(found.graph), dict(found.truth["gemm_flops_by_module"])
    del want["model.vlm_with_expert"]
    assert {path: got[path] for path in want} == want
    if level != "torch":  # which still has the dead layer
        assert all(path.endswith(".self_attn") for path in got.keys() - want)


def test_weightless_kernels_go_to_the_module_around_their_branch(analysed):
    graph = analysed(f"{block(0, 'x')}; {block(1, 'r0')}")
    assert layers(graph) == [
        f"layers.{n}{below}" for n in (0, 1) for below in (".mlp.up", ".mlp", ".mlp.down", "")
    ]


def test_a_change_in_one_layer_moves_no_other_kernel(analysed):
    before = analysed(f"{block(0, 'x')}; {block(1, 'r0')}")
    after = analysed(f"{block(0, 'x', transposed=True)}; {block(1, 'r0')}")
    assert Counter(layers(after)) == Counter([*layers(before), "layers.0.mlp"])


def test_attention_on_one_fused_projection_is_its_parents(analysed):
    graph = analysed(
        "q linear x attn.qkv.weight; s mm q q; p softmax.int s; a mm p q; r linear a attn.out.weight"
    )
    assert layers(graph) == ["attn.qkv", "attn", "attn.out"]


def test_what_lies_between_a_modules_own_parameters_is_its_own(analysed):
    graph = analysed(
        "a mm x net.experts.up; b relu a; c mm b net.experts.down; r linear c net.out.weight"
    )
    assert layers(graph) == ["net.experts"] * 3 + ["net.out"]


def test_load_time_work_and_parts_are_in_their_layers(sample):
    graph = sample("smolvla_fp8", "global-opt").graph
    assert all(part.layer == kernel.layer for kernel in graph.kernels for part in leaves([kernel]))
    readers = [(k, b) for k in graph.kernels if k.load_time for b in k.inputs if b.name]
    assert readers
    assert all(buffer.name.startswith(f"{kernel.layer}.") for kernel, buffer in readers)


def test_parameters_that_pytorch_keeps_in_helper_modules():
    names = [
        "c.parametrizations.weight.original0",
        "e.ws.3",
        "a.in_proj_weight",
        "a.out_proj.weight",
        "b.out_proj.weight",
    ]
    assert list(modules_of(names).values()) == ["c", "e", "a", "a", "b.out_proj"]


def test_without_names_the_repeating_blocks_are_named_alike_at_every_level(sample, level):
    found = gemm_flops(analyse(nameless(sample("tiny_decoder", level).build())))
    tokens, wide, narrow, inner = 24, 64, 32, 176
    per_block = {
        "attention_0.query": wide * wide,
        "attention_0.key": wide * narrow,
        "attention_0.value": wide * narrow,
        "attention_0": 2 * tokens * wide,
        "attention_0.output": wide * wide,
        **{f"linear_{n}": wide * inner for n in range(3)},
    }
    want = {
        f"blocks.{n}.{name}": 2 * tokens * size for n in (0, 1) for name, size in per_block.items()
    }
    assert found == {**want, "linear_0": 2 * tokens * wide * 100}


def located(graph):
    for kernel in graph.kernels:
        kernel.origin = ("model.torch.mlir", kernel.line)
    return graph


def test_locations_give_the_layers_where_names_are_gone(sample):
    named = sample("tiny_decoder", "global-opt")
    lines = {"model.torch.mlir": {k.line: k.layer for k in leaves(named.graph.kernels)}}
    assert layers(analyse(located(nameless(named.build())), (), lines.get)) == layers(named.graph)


def test_locations_change_nothing_where_weights_have_names(sample):
    named = sample("tiny_decoder", "global-opt")
    lines = {"model.torch.mlir": {k.line: "elsewhere" for k in leaves(named.graph.kernels)}}
    assert layers(analyse(located(named.build()), (), lines.get)) == layers(named.graph)
