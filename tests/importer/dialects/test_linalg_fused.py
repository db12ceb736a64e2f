"""Generics that hold several ops: several results, or work that was fused into one body."""

import pytest

from pytest_npucov.graph.kernel import leaves
from pytest_npucov.graph.kernel_name import KernelName
from pytest_npucov.graph.tensor import Quantisation

M, N, K, G = 3, 5, 8, 2
TWO_PRODUCTS = (
    "x=mk gate.weight=kn up.weight=kn -> o=mn p=mn",
    "%a = arith.mulf %x, %gate : f32; %b = arith.addf %o, %a : f32;"
    "%c = arith.mulf %x, %up : f32; %d = arith.addf %p, %c : f32; linalg.yield %b, %d : f32, f32",
)
BIAS_SILU_GATE = (
    "x=mn fc.bias=n up=mn -> o=mn",
    "%one = arith.constant 1.0 : f32; %a = arith.addf %x, %fc : f32; %b = arith.negf %a : f32;"
    "%c = math.exp %b : f32; %d = arith.addf %c, %one : f32; %e = arith.divf %a, %d : f32;"
    "%f = arith.mulf %e, %up : f32; linalg.yield %f : f32",
)
ACCUMULATE = "%r = arith.addf %o, %t : f32; linalg.yield %r : f32"


def names(graph):
    return [str(KernelName.of(kernel)) for kernel in graph.kernels]


@pytest.mark.parametrize("in_dispatch", [False, True])
def test_each_product_of_one_generic_is_a_matmul_in_its_own_layer(generic, in_dispatch):
    graph = generic(*TWO_PRODUCTS, in_dispatch)
    assert [(k.layer, k.work.gemm_flops) for k in graph.kernels] == [
        ("gate", 2 * M * N * K),
        ("up", 2 * M * N * K),
    ]
    assert graph.outputs == [kernel.outputs[0] for kernel in graph.kernels]


def test_a_product_beside_a_row_sum_is_still_a_matmul(generic):
    body = (
        "%a = arith.mulf %x, %w : f32; %b = arith.addf %o, %a : f32;"
        "%c = arith.addf %p, %x : f32; linalg.yield %b, %c : f32, f32"
    )
    kinds = [k.work.kind for k in generic("x=mk w=kn -> o=mn p=mn", body).kernels]
    assert kinds == ["matmul", "reduction"]


@pytest.mark.parametrize(("order", "variant"), [("maximumf", "argmax"), ("minimumf", "argmin")])
def test_a_best_value_and_its_position_stay_one_kernel(generic, order, variant):
    body = (
        "%i = linalg.index 1 : index; %j = arith.index_cast %i : index to i32;"
        f"%a = arith.{order} %x, %o : f32; %c = arith.cmpf one, %a, %o : f32;"
        "%b = arith.select %c, %j, %p : i32; linalg.yield %a, %b : f32, i32"
    )
    (kernel,) = generic("x=mk -> o=m p=m:i32", body, in_dispatch=True).kernels
    assert (kernel.work.traits.variant, kernel.work.traits.axes) == (variant, (-1,))


def test_a_composite_is_found_in_the_middle_of_a_dispatchs_body(generic):
    graph = generic(*BIAS_SILU_GATE, in_dispatch=True)
    assert names(graph) == ["elementwise:add f32 3x5", "silu f32 3x5", "elementwise:mul f32 3x5"]
    assert [kernel.layer for kernel in graph.kernels] == ["fc", "", ""]
    assert sum(kernel.work.flops for kernel in graph.kernels) == 6 * M * N
    assert graph.outputs == [graph.kernels[-1].outputs[0]]


@pytest.mark.parametrize("in_dispatch", [False, True])
def test_an_activation_keeps_the_casts_of_its_own_body(generic, in_dispatch):
    body = (
        "%a = arith.extf %x : bf16 to f32; %b = arith.maximumf %a, %zero : f32;"
        "%c = arith.truncf %b : f32 to bf16; linalg.yield %c : bf16"
    )
    assert names(generic("x=mn:bf16 -> o=mn:bf16", body, in_dispatch)) == ["relu bf16 3x5"]


def test_only_the_generics_own_operands_cross_its_dispatch(generic):
    (dispatch,) = generic(*BIAS_SILU_GATE, in_dispatch=True).all_dispatches
    assert dispatch.bytes == 4 * (3 * M * N + N)


def test_a_dispatch_is_in_the_layer_that_does_most_of_its_work(generic):
    body = (
        "%a = arith.addf %x, %fc : f32; %b = arith.mulf %a, %out : f32;"
        "%c = arith.addf %b, %out : f32; %d = math.exp %c : f32; linalg.yield %d : f32"
    )
    graph = generic("x=mn fc.bias=n out.scale=n -> o=mn", body, in_dispatch=True)
    assert [kernel.layer for kernel in graph.kernels] == ["fc", "out", "out", ""]
    assert graph.all_dispatches[0].layer == "out"


def test_outside_a_dispatch_the_same_body_is_one_kernel(generic):
    (kernel,) = generic(*BIAS_SILU_GATE).kernels
    assert (kernel.work.flops, kernel.work.bytes) == (6 * M * N, 4 * (3 * M * N + N))


def test_a_step_has_the_type_and_the_loops_of_its_own_result(generic):
    body = (
        "%a = arith.extf %v : f16 to f32; %b = math.sqrt %a : f32;"
        f"%t = arith.subf %x, %b : f32; {ACCUMULATE}"
    )
    assert names(generic("x=mk v=m:f16 -> o=m", body, in_dispatch=True)) == [
        "cast f16->f32 3",
        "elementwise:sqrt f32 3",
        "elementwise:sub f32 3x8",
        "reduction:sum f32 3x8",
    ]


def test_a_result_that_another_is_made_from_is_worked_out_once(generic):
    body = "%a = math.exp %x : f32; %b = math.sin %a : f32; linalg.yield %b, %a : f32, f32"
    graph = generic("x=mn -> o=mn p=mn", body, in_dispatch=True)
    exp, sin = graph.kernels
    assert (exp.work.detail, sin.work.detail, sin.inputs) == ("exp", "sin", exp.outputs)
    assert graph.outputs == [*sin.outputs, *exp.outputs]


@pytest.mark.parametrize("in_dispatch", [False, True])
def test_a_product_keeps_the_dequantisation_in_its_body(generic, in_dispatch):
    body = (
        "%a = arith.uitofp %fc : i4 to f32; %b = arith.subf %a, %z : f32;"
        f"%c = arith.mulf %b, %s : f32; %t = arith.mulf %x, %c : f32; {ACCUMULATE}"
    )
    operands = "fc.weight=ngk:i4 s=ng z=ng x=gk -> o=n"
    (kernel,) = leaves(generic(operands, body, in_dispatch).kernels)
    work = kernel.work
    assert [tensor.dtype for tensor in work.inputs[:2]] == ["i4", "f32"]
    assert (work.gemm_flops, work.other_flops) == (2 * N * G * K, 2 * N * G * K)
    assert work.bytes == N * G * K // 2 + 4 * (2 * N * G + G * K + N)
    assert work.traits.quantisation == Quantisation("per-group", K, symmetric=False)


def test_a_product_keeps_what_follows_its_sum(generic):
    body = (
        "%t = arith.mulf %x, %w : f32; %a = arith.addf %o, %t : f32;"
        "%r = arith.select %keep, %a, %o : f32; linalg.yield %r : f32"
    )
    (kernel,) = generic("x=mk w=kn keep=k:i1 -> o=mn", body).kernels
    assert (kernel.work.gemm_flops, kernel.work.other_flops) == (2 * M * N * K, M * N * K)
    assert kernel.work.bytes == 4 * (M * K + K * N + M * N) + K


def test_scaling_and_summing_the_products_of_blocks_is_no_gemm(generic):
    body = (
        "%a = arith.sitofp %p : i32 to f32; %b = arith.mulf %a, %s : f32;"
        f"%t = arith.mulf %b, %z : f32; {ACCUMULATE}"
    )
    (kernel,) = generic("p=mng:i32 s=mg z=ng -> o=mn", body).kernels
    assert (kernel.work.kind, kernel.work.flops) == ("reduction", 3 * M * N * G)
