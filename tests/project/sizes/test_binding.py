"""Which arguments a named size sets, and what `load_model` takes."""

import json

import pytest

from pytest_npucov import NpucovError, load_model


def function(name, *shapes, symbols=""):
    """A function that negates each argument, so that its kernels show the shapes."""
    types = [f"!torch.vtensor<[{shape.replace('x', ',')}],f32>" for shape in shapes]
    arguments = ", ".join(f"%a{n}: {type_}" for n, type_ in enumerate(types))
    body = [f"%r{n} = torch.aten.neg %a{n} : {t} -> {t}" for n, t in enumerate(types)]
    bound = [
        f"torch.bind_symbolic_shape %a{n}, [%{name}], affine_map<()[s0] -> ({sizes})> : {types[n]}"
        for n, (name, _, sizes) in enumerate(each.partition(":") for each in symbols.split())
    ]
    declared = [
        f'%{name} = torch.symbolic_int "{name}" {{min_val = 2, max_val = 512}} : !torch.int'
        for name in ("s", "t") * bool(symbols)
    ]
    results = ", ".join(f"%r{n}" for n in range(len(types)))
    return "\n".join(
        [
            f"func.func @{name}({arguments}) -> ({', '.join(types)}) {{",
            *declared,
            *bound,
            *body,
            f"return {results} : {', '.join(types)}\n}}\n",
        ]
    )


@pytest.fixture
def shapes_of(tmp_path):
    def load(text, **keys):
        (tmp_path / "model.mlir").write_text(text)
        kernels = load_model(tmp_path / "model.mlir", **keys).graph().kernels
        return [str(kernel.work.inputs[0]).removesuffix("xf32") for kernel in kernels]

    return load


CHAT = function("prefill", "1x?") + function("decode", "1x1", "1x2x?x8", "1x2x?x8")
MASKED = function("prefill", "1x?") + function("decode", "1x2x?x8", "1x?")
N = {"sizes": {"n": 16}}


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (CHAT, N, "1x16 1x1 1x2x16x8 1x2x16x8"),
        (CHAT, {**N, "entry": "decode"}, "1x1 1x2x16x8 1x2x16x8"),
        (function("f", "1x2x?x8", "1x?", symbols="s:1,2,s0,8 s:1,s0+1"), N, "1x2x16x8 1x17"),
        (function("f", "?x?", symbols="s:s0,s0*2"), N, "16x32"),
        (function("f", "1x?", "1x?", symbols="s:1,s0 t:1,s0"), N, "1x16 1x16"),
        (
            CHAT,
            {"sizes": {"p": 4, "context": 16}, "input_shapes": ["1x2x{context}x8", "1x{p}"]},
            "1x4 1x1 1x2x16x8 1x2x16x8",
        ),
        (CHAT, {**N, "input_shapes": ["1x1", "1x2x{n-1}x8"]}, "1x16 1x1 1x2x15x8 1x2x15x8"),
        (
            MASKED,
            {**N, "input_shapes": {"decode": ["1x{n+1}", "1x2x{n}x8"]}},
            "1x16 1x2x16x8 1x17",
        ),
        (
            CHAT,
            {"input_shapes": {"prefill": ["1x3"], "@decode": "1x2x5x8"}},
            "1x3 1x1 1x2x5x8 1x2x5x8",
        ),
        (function("f", "1x?", "1x?"), {**N, "input_shapes": ["1x1", "1x{n}"]}, "1x1 1x16"),
        (
            function("f", "1x?", "2x?"),
            {
                **N,
                "entry": {"prefill": "f", "decode": "f"},
                "input_shapes": {"prefill": ["1x{n}", "2x0"], "decode": ["1x1", "2x{n}"]},
            },
            "1x16 2x0 1x1 2x16",
        ),
    ],
)
def test_a_size_sets_the_axes_that_are_meant(shapes_of, text, keys, expected):
    assert shapes_of(text, **keys) == expected.split()


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        (MASKED, N, 'input_shapes = ["1x2x{n}x8", "1x{n}"]'),
        (function("f", "?x?"), N, "does not say which"),
        (function("f", "1x?", "2x?", symbols="s:1,s0 t:2,s0"), N, "does not say which"),
        (function("f", "1x?", symbols="s:1,s0*32"), N, "does not say which"),
        (function("f", "1x?", symbols="s:1,s0"), {"sizes": {"n": 513}}, "at most 512"),
        (function("f", "1x8"), N, "no argument has a dynamic size"),
        (function("f", "1x16"), {**N, "input_shapes": ["1x{n}"]}, "no argument has a dynamic size"),
        (MASKED, {**N, "input_shapes": ["1x{n}", "1x{n+1}", "1x2x{n}x8"]}, "both fit"),
        (MASKED, {**N, "input_shapes": ["1x2x{n}x8"]}, "input 1 of @decode is 1x?, and none"),
        (CHAT, {**N, "input_shapes": ["1x3x{n}x8"]}, "'1x3x{n}x8' fits no argument"),
        (CHAT, {**N, "input_shapes": {"decod": ["1x2x{n}x8"]}}, "Did you mean 'decode'"),
        (CHAT, {"sizes": {"a": 1, "b": 2}}, "sizes.a is in none of the input shapes"),
        (CHAT, {**N, "input_shapes": ["1x{m}"]}, "'m', which has no value"),
        (CHAT, {"sizes": {"n": [1, 2]}}, "one whole number for each name"),
        (CHAT, {"sizes": {"n": 0}}, "above zero"),
        (CHAT, {"entry": {"decoder": "decode"}}, "Did you mean 'decode'"),
    ],
)
def test_what_is_ambiguous_or_idle_is_an_error(shapes_of, text, keys, words):
    with pytest.raises(NpucovError) as caught:
        shapes_of(text, **keys)
    assert words in str(caught.value)


@pytest.mark.parametrize("shapes", [["1x128"], "1x128", [(1, 128)], iter([[1, 128]])])
def test_load_model_takes_shapes_as_text_or_as_numbers(shapes_of, shapes):
    assert shapes_of(function("f", "?x?"), input_shapes=shapes) == ["1x128"]


def test_load_model_leaves_a_size_of_none_dynamic(shapes_of):
    assert shapes_of(function("f", "?x?"), input_shapes=[(1, None)]) == ["1x?"]


@pytest.mark.parametrize("shapes", [["1 by 128"], [1, 128], [("1", "128")], [(1, -2)], 7, [None]])
def test_load_model_explains_a_bad_shape(shapes):
    with pytest.raises(NpucovError, match=r"^load_model: .*\n.*1x\d"):
        load_model("nowhere", input_shapes=shapes)


@pytest.mark.parametrize("length", [128, 2048])
@pytest.mark.parametrize("dump", ["model.torch", "module.1.input", "module.7.stream"])
def test_any_level_alone_is_sized_to_pytorchs_flops(repository, dump, length):
    folder = repository / "sample_models/tiny_llm"
    truth = json.loads((folder / "truth.json").read_text())["lengths"][str(length)]
    model = load_model(folder / f"{dump}.mlir.xz", sizes={"n": length})
    level = model.manifest["levels"][model.level]
    assert {name: own["gemm_flops"] for name, own in level["entries"].items()} == truth[
        "gemm_flops"
    ]
    assert model.profile().decoding.kv_cache_bytes == truth["kv_cache_bytes"]
    assert level["uncosted"] == []
