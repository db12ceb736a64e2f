"""What an op says: names, types, attributes, aliases, blocks and locations."""

import pytest

from pytest_npucov.mlir.syntax import Dense, String, integers


def test_results_and_operands_keep_their_names(ops):
    (op,) = ops("%a, %b:2 = x.y %c#1, [%int-1] : i1")
    assert (op.results, op.operands) == (["a", "b#0", "b#1"], ["c#1", "int-1"])


def test_equal_statements_share_one_form(ops):
    first, second = ops("%a = util.load @p : i1\n%b = util.load @q : i1")
    assert first.form is second.form
    assert (first.symbols, second.symbols) == (["p"], ["q"])


@pytest.mark.parametrize(
    ("written", "shape", "element"),
    [
        ("tensor<2x?x3xbf16>", (2, None, 3), "bf16"),
        ("tensor<0x4xf32>", (0, 4), "f32"),
        ("tensor<f32>", (), "f32"),
        ("tensor<*xi8>", None, "i8"),
        ("memref<4 x 5 x f32, strided<[5, 1]>>", (4, 5), "f32"),
        ("vector<[4]xf16>", (None,), "f16"),
    ],
)
def test_shaped_types_have_sizes_and_an_element(ops, written, shape, element):
    (type_,) = ops(f"%0 = a.b : {written}")[0].form.result_types
    assert (type_.shape, type_.items[0]) == (shape, element)


@pytest.mark.parametrize(
    "signature", [": i8", ": i1 -> i8", ": (i1, i1) -> (i8)", ": i1 to i8", "ins(%a : i1) -> i8"]
)
def test_the_result_type_is_found_in_any_signature(ops, signature):
    assert ops(f"%0 = a.b {signature}")[0].form.result_types == ("i8",)


@pytest.mark.parametrize(
    "written",
    [
        "{sizes = [2, -3]}",
        "<{sizes = array<i64: 2, -3>}>",
        "<sizes = [2 : i64, -3 : i64]>",
        '{"sizes" = dense<[2, -3]> : tensor<2xi64>}',
        "sizes = [2, -3]",
        "sizes(2, -3)",
    ],
)
def test_an_attribute_is_found_however_it_is_spelt(ops, written):
    assert integers(ops(f"a.b {written}")[0].form.attributes["sizes"]) == (2, -3)


def test_scalars_strings_and_resources_keep_their_values(ops):
    text = r'a.b {h = 0x1F, f = -1.5e-3, s = "%a @b #c ::\22\C3\A9 §", r = dense_resource<w>, u}'
    assert ops(text)[0].form.attributes == {
        "h": 31,
        "f": -0.0015,
        "s": String('%a @b #c ::"é §'),
        "r": Dense("w", is_resource=True),
        "u": "unit",
    }


@pytest.mark.parametrize(
    "text", ['func.func private @"a%b"()', '"func.func"() <{sym_name = "a%b"}> : () -> ()']
)
def test_a_symbol_is_named_alike_in_both_forms(ops, text):
    assert ops(text)[0].symbol_name == "a%b"


def test_an_affine_map_is_evaluated_with_precedence(ops):
    text = "a.b {m = affine_map<(i, j)[n] -> (i * 2 + j, (i - 1) floordiv 2, -j mod n, j)>}"
    map_ = ops(text)[0].form.attributes["m"]
    assert map_.evaluate([5, 3, 4]) == (13, 2, 1, 3)
    assert map_.terms[0] == {0: 2, 1: 1}


def test_aliases_are_written_out_even_from_one_line(ops):
    text = "!t = tensor<4xf32> #n = 7 #c = dense<1.0> : !t #l = [#n, #n] %0 = a.b {l = #l} #c"
    (op,) = ops(text)
    assert integers(op.form.attributes["l"]) == (7, 7)
    assert op.form.result_types[0].shape == (4,)


def test_each_piece_of_a_split_file_has_its_own_aliases(ops):
    text = "#n = 1\na.b {n = #n}\n// -----\n#n = 2\na.b {n = #n}"
    assert [op.form.attributes["n"] for op in ops(text)] == [1, 2]


def test_blocks_have_their_arguments_and_ops(ops):
    (region,) = ops("a.f {\n^x(%p: i1, %q: f32):\n  a.br ^y\n^y:\n^z:\n  a.c\n}")[0].regions
    assert [block.arguments for block in region] == [[("p", "i1"), ("q", "f32")], [], []]
    assert [len(block.ops) for block in region] == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ('a.b loc("n.py":7:1)', ("n.py", 7)),
        (r'a.b loc("C:\\m@1\\n.py":7:1)', ("C:\\m@1\\n.py", 7)),
        ('a.b loc(#loc1)\n#loc1 = loc("n.py":7:1 to :9)', ("n.py", 7)),
        ('a.b loc(#loc)\n#loc2 = loc("n.py":7:1)\n#loc = loc("name"(#loc2))', ("n.py", 7)),
        ('a.b loc(callsite(#x at "o.py":1:1))\n#x = loc(fused<"m">["n.py":7:1])', ("n.py", 7)),
        ("a.b loc(unknown)", None),
        ("a.b loc(#loc)\n#loc = loc(fused[#loc, #loc])", None),
    ],
)
def test_the_origin_is_the_first_file_and_line(ops, text, origin):
    (op,) = ops(text)
    assert (op.origin, op.form.items) == (origin, ())


def test_a_long_call_stack_in_a_location_is_no_deep_nesting(ops):
    frames = "".join(f"#loc{n + 1} = loc(callsite(#loc at #loc{n}))\n" for n in range(300))
    (op,) = ops(f'#loc = loc("n.py":7:1)\n{frames}a.b loc(fused[#loc300])')
    assert op.origin == ("n.py", 7)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ('"conv1"', ["conv1"]),
        ("#loc2", ["net/dense;bias:0"]),
        ('"outer"("inner"("a.py":3:1))', ["outer", "inner"]),
        ('fused<"how">["a", #loc2, "a.py":3:1]', ["a", "net/dense;bias:0"]),
        ('"a.py":3:1', []),
        ("unknown", []),
    ],
)
def test_an_op_gives_the_names_in_its_location(location, expected, ops):
    aliases = '#loc1 = loc("a.py":3:1)\n#loc2 = loc("net/dense;bias:0"(#loc1))'
    (op,) = ops(f"acme.op loc({location})\n{aliases}")
    assert op.location_names == expected


@pytest.mark.parametrize(
    "body",
    [
        "a != b",
        "5%",
        "%x",
        "%x + 1",
        "a @ b",
        "http://a.b",
        "π ≈ 3",
        "`a` \\ ^",
        'f("%", [#]) -> !',
    ],
)
@pytest.mark.parametrize("sigil", "#!")
def test_a_dialect_may_write_any_balanced_text_in_its_attributes_and_types(sigil, body, ops):
    odd = f"{sigil}a.b<{body}>"
    first, second = ops(f"#alias = {odd}\n%r = x.y {{p = {odd}, q = #alias}} %a\nx.z @f {{n = 2}}")
    expected = (String(body),)
    assert [first.form.attributes[name].items for name in "pq"] == [expected, expected]
    assert (first.operands, second.symbols, second.line) == (["a"], ["f"], 3)


def test_only_the_attribute_at_fault_loses_its_structure(ops):
    first, second = ops("x.y {p = #a.b<@device, 4, #c.d<1 !=\n 2>>}\nx.z")
    *_, number, _, inner = first.form.attributes["p"].items
    assert (first.symbols, number, inner.items) == (["device"], 4, (String("1 != 2"),))
    assert second.line == 3


def test_an_alias_may_have_a_dash_in_its_name(ops):
    (op,) = ops("!my-a.b = tensor<4xf32>\n#map-2 = 7\n%r = x.y {n = #map-2} : (!my-a.b)->!my-a.b")
    assert (op.form.attributes["n"], op.form.result_types[0].shape) == (7, (4,))


def test_a_long_list_keeps_each_of_its_entries(ops):
    entries = [f"<low = {n}, high = {n + 1}>" if n % 7 else f"%v{n}" for n in range(200)]
    (op,) = ops(f"%r = x.y [{', '.join(entries)}] {{d = dense<[{'1, ' * 300}2]>}} : i1")
    listed = op.form.items[0].items[::2]
    assert [item.items[2] for n, item in enumerate(listed) if n % 7] == [
        n for n in range(200) if n % 7
    ]
    assert op.operands == [f"v{n}" for n in range(0, 200, 7)]
    assert integers(op.form.attributes["d"]) == (*[1] * 300, 2)
