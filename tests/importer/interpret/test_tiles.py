import pytest

from pytest_npucov.graph.kernel import leaves

WHOLE, TILE = "tensor<64x64xbf16>", "tensor<32x32xbf16>"
TO_TILE = f"[32, 32] [1, 1] : {WHOLE} to {TILE}"


def tiled(depths, name="matmul_acc_mid"):
    """Loops over the four tiles of a result, with a launch for each of these starts along k."""
    launches = "\n".join(
        f"""%a{k} = tensor.extract_slice %a[%m, {k}] {TO_TILE}
        %b{k} = tensor.extract_slice %b[{k}, %n] {TO_TILE}
        %t{k} = npu_schedule.ukernel_launch "npu_uk_{name}"(%a{k}, %b{k}) : {TILE}, {TILE} -> {TILE}"""
        for k in depths
    )
    return f"""%e = tensor.empty() : {WHOLE}
    %r = scf.forall (%m, %n) = (0, 0) to (64, 64) step (32, 32) shared_outs(%c = %e) -> ({WHOLE}) {{
      {launches}
      %u = tensor.insert_slice %t{depths[-1]} into %c[%m, %n] [32, 32] [1, 1] : {TILE} into {WHOLE}
      scf.yield %u : {WHOLE}
    }}
    %part = tensor.extract_slice %r[0, 0] {TO_TILE}
    %x = npu_isa.vexp %part : {TILE} -> {TILE}"""


@pytest.fixture
def kernels(graph_of):
    return lambda body: graph_of(f"%a: {WHOLE}, %b: {WHOLE}", body).kernels


def test_the_tiles_of_a_product_are_one_product_on_the_npu(kernels):
    product, after, _ = kernels(tiled([0, 32]))
    assert (product.work.gemms, product.trips, product.lowered) == (((1, 64, 64, 64),), 1, True)
    assert ([buffer.name for buffer in product.inputs], after.inputs) == (
        ["0", "1"],
        product.outputs,
    )
    assert dict(product.attributes)["tile"] == "32x32x32"
    assert sum(part.work.gemm_flops * part.trips for part in leaves([product])) == 2 * 64**3


def test_tiles_that_leave_out_a_part_are_not_taken_for_the_product(kernels):
    (tile,) = [kernel for kernel in kernels(tiled([0])) if kernel.work.gemms]
    assert (tile.work.gemms, tile.trips) == (((1, 32, 32, 32),), 4)


def test_only_the_slices_of_tiles_are_free_and_on_the_npu(kernels):
    moves = [k for k in kernels(tiled([0], "elementwise_add")) if k.op.startswith("tensor.")]
    assert [k.lowered for k in moves] == [True, True, True, False]
    assert [k.work.bytes for k in moves] == [0, 0, 0, 2 * 2048]
