"""Which changes are told as one finding, where it is placed, and what it is called."""

from tests.fixtures.manifests import ADD, MATMUL, OTHER, TRANSPOSE, K, compare, kinds, model

CONV = K("conv f32 64x8x27 window 3x3", traits={"layout": "nhwc"})


def test_a_finding_tells_the_vetoes_of_all_its_layers_and_blocks():
    places = {"layers.0.a": "p", "layers.0.b": "q", "layers.1.a": "r", "layers.1.b": "s"}
    old = model(*(CONV.but(layer=layer) for layer in places))
    new = model(*(CONV.but(layer=layer, traits={"layout": to}) for layer, to in places.items()))
    (finding,) = compare(old, new).findings
    assert sorted(detail[-1] for detail in finding.details) == ["p", "q", "r", "s"]


def test_layers_of_different_depths_are_placed_at_the_module_that_holds_them():
    kept = (MATMUL.but(layer="layers.0.mlp"), MATMUL.but(layer="layers.0.mlp.up"))
    (finding,) = compare(
        model(*kept), model(*kept, *(ADD.but(layer=k.layer) for k in kept))
    ).findings
    assert finding.layers == ["layers.0.mlp"]


def test_a_layer_that_only_gains_kernels_counts_as_a_place():
    first, second = MATMUL.but(layer="layers.0.a"), MATMUL.but(layer="layers.0.b")
    old = model(first, second, K("elementwise:max f32 8", first.layer))
    (finding,) = compare(old, model(first, second, ADD.but(layer=second.layer))).findings
    assert finding.layers == ["layers.0"]


def test_a_layer_that_comes_or_goes_alone_is_called_only_that():
    one, two = model(MATMUL), model(MATMUL, OTHER.but(flops=None))
    assert kinds(compare(one, two)) == [["layer added"]]
    assert kinds(compare(two, one)) == [["layer removed"]]


def test_a_copy_of_another_shape_is_a_change_of_shape_only_if_no_kernel_comes_with_it():
    old, resized = model(MATMUL, TRANSPOSE), TRANSPOSE.but(name="transpose bf16 64x9")
    assert kinds(compare(old, model(MATMUL, resized))) == [["shape"]]
    assert kinds(compare(old, model(MATMUL, resized, ADD))) == [["op count"]]


def test_arithmetic_of_another_shape_is_a_change_of_shape_whatever_comes_with_it():
    resized = ADD.but(name="elementwise:add bf16 9x64")
    assert kinds(compare(model(MATMUL, ADD), model(MATMUL, resized, TRANSPOSE))) == [["shape"]]


def test_a_weight_that_only_takes_other_bytes_is_a_change_of_weights():
    old, new = (model(MATMUL, weights=[(MATMUL.layer, "w", "f16", 64)]) for _ in range(2))
    summary = new.levels["stream"].layers[MATMUL.layer]
    summary.weight_bytes = summary.resident_bytes = 128
    assert kinds(compare(old, new))[0] == ["weights"]


def test_half_of_the_same_copies_tie_a_level_to_the_one_before():
    def found(*more):
        new = model(MATMUL, TRANSPOSE, *more, earlier={"input": [MATMUL, TRANSPOSE]})
        old = model(MATMUL, earlier={"input": [MATMUL]})
        return sorted(finding.level for finding in compare(old, new).findings)

    copy = K("copy f32 8", flops=0)
    assert found(copy) == ["input"]
    assert found(copy, copy) == ["input", "stream"]


def test_lost_fusion_of_unlike_kernels_is_one_finding():
    def built(apart):
        first = [MATMUL.but(dispatch="a"), ADD.but(dispatch="x" if apart else "a")]
        gelu = K("gelu f32 8", OTHER.layer, dispatch="y" if apart else "b")
        more = [TRANSPOSE.but(dispatch="a")] * apart
        return model(*first, *more, OTHER.but(dispatch="b"), gelu)

    assert kinds(compare(built(False), built(True))) == [["fusion lost"]]
