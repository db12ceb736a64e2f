from pytest_npucov.guard.findings import LayerChange, PlacedKernel
from pytest_npucov.report.html.sides import sides_of
from tests.fixtures.programs import blocks, changed, compare

NET = blocks(2)


def sides(new):
    (change,) = compare(NET, new).layer_changes
    (target,) = change.new_kernels[0].on_host
    return sides_of(change, target)


def test_a_lost_fusion_shows_in_the_dispatches_of_each_side():
    old, new = sides(changed(NET, "bias1", fused=False))
    assert (old.title, new.title) == ("Old, at stream: 1 dispatch", "New, at stream: 2 dispatches")
    assert [kernel.how for kernel in old.kernels] == [
        "fused into matmul bf16 16x16x16; on the NPU",
        "its own dispatch, with elementwise:add; on the NPU",
    ]
    assert [kernel.how for kernel in new.kernels] == ["its own dispatch; on the NPU"] * 2
    marks = {(kernel.name_differs, kernel.how_differs) for kernel in old.kernels + new.kernels}
    assert marks == {(False, True)}


def test_of_a_kernel_with_another_dtype_only_the_name_is_marked():
    old, new = sides(changed(NET, "act1", dtype="f16"))
    marked = [kernel for kernel in old.kernels + new.kernels if kernel.name_differs]
    assert [kernel.name.split()[3] for kernel in marked] == ["bf16", "f16"]
    assert not any(kernel.how_differs for kernel in old.kernels + new.kernels)


def test_a_kernel_that_went_to_another_engine_has_both():
    old, new = (
        PlacedKernel(name, 1, engine=engine)
        for name, engine in (("2 x act", "slice"), ("16 x generic", "css"))
    )
    change = LayerChange("act", "executable-targets", {}, {}, 0, None, {}, [old], [new])
    told = [(kernel.name, kernel.how) for side in sides_of(change, "") for kernel in side.kernels]
    assert told == [("2 x act", "engine slice"), ("16 x generic", "engine css")]
