"""Edits that mean nothing change nothing, and damage never gives a traceback."""

import re
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_npucov.api.loading import load_model
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.census import census
from pytest_npucov.mlir.reading.reader import parse_module
from pytest_npucov.mlir.reading.source import read_source
from pytest_npucov.support.errors import NpucovError

DUMPS = [
    "tiny_decoder/model.torch.mlir.gz",
    "tiny_decoder/module.4.global-optimization.mlir.gz",
    "small_cnn/module.1.input.mlir.gz",
]
STRING = r'"(?:[^"\\]|\\.)*"'
BLANKS = [" ", "\n", "\t", "\n\n      ", " \r\n "]
COMMENTS = ['"', "} ) >", "%0 = linalg.matmul", "-------", "§¶ é", "{-#", "m.mlir:1:1: error: x"]
LOCATIONS = ["unknown", '"net.py":3:1', "#loc1", 'fused["a", "b.py":1:2]', 'callsite("f" at #loc1)']


def seeded(examples):
    return settings(derandomize=True, database=None, deadline=None, max_examples=examples)


def outside_strings(pattern, replace, text):
    return re.sub(f"({STRING})|{pattern}", lambda found: found[1] or replace(found[0]), text)


def rename(text, random):
    names = sorted(set(re.findall(r"%[-\w$.]+", text)))
    random.shuffle(names)
    new = {name: f"%{random.choice(['', 'error.', 'v-', '$'])}{n}" for n, name in enumerate(names)}
    return outside_strings(r"%[-\w$.]+", new.get, text)


def rewrap(text, random):
    blanks, share = random.sample(BLANKS, random.randint(1, 3)), random.choice([0.05, 0.5, 1])
    return outside_strings(
        r"\s+", lambda old: random.choice(blanks) if random.random() < share else old, text
    )


def comment(text, random):
    return outside_strings(
        r"\s+",
        lambda old: f" // {random.choice(COMMENTS)}\n" if random.random() < 0.1 else old,
        text,
    )


def locate(text, random):
    whole_op = re.compile(r"(?m)^ +(?:%|\} ->|util\.|return).*[^{\n]$")
    located = whole_op.sub(lambda found: f"{found[0]} loc({random.choice(LOCATIONS)})", text)
    return f'{located}\n#loc1 = loc("net.py":9:9)\n'


def without_lines(value):
    if isinstance(value, dict):
        return {key: without_lines(item) for key, item in value.items() if key != "line"}
    return [without_lines(item) for item in value] if isinstance(value, list | tuple) else value


@pytest.fixture(scope="module")
def manifest_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")

    @cache
    def analyse(dump, text):
        path = folder / dump.partition("/")[2].removesuffix(".gz")
        path.write_bytes(text.encode())
        return without_lines(load_model(path).manifest)

    return analyse


@pytest.mark.parametrize("edit", [rename, rewrap, comment, locate])
@pytest.mark.parametrize("dump", DUMPS)
@seeded(5)
@given(random=st.randoms(use_true_random=True))
def test_an_edit_that_means_nothing_leaves_the_manifest(samples, manifest_of, dump, edit, random):
    text = read_source(samples / dump)
    edited = edit(text, random)
    assert edited != text
    assert manifest_of(dump, edited) == manifest_of(dump, text)


def counts_or_none(text):
    try:
        module = parse_module(text)
        build_graph(module)
    except NpucovError as error:
        assert re.fullmatch(r"<text>(:\d+){0,2}", error.place)  # noqa: PT017
        return None
    return census(module)[0]


@pytest.mark.parametrize("dump", DUMPS)
@seeded(40)
@given(data=st.data())
def test_a_truncated_module_is_refused_unless_all_its_ops_are_there(samples, dump, data):
    text = read_source(samples / dump)
    cut = data.draw(st.integers(0, len(text)))
    counts = counts_or_none(text[:cut])
    if counts is not None:
        assert cut > text.index("\n}")
        assert counts == counts_or_none(text)


def test_every_truncation_of_loose_ops_is_refused_or_smaller():
    text = """#m = affine_map<(i) -> (i)>
func.func private @g(i1) -> i1 loc("a.py":1:2)
"a.b"() ({ ^x(%p: i1): "a.c"(%p) : (i1) -> () }) {m = #m} : () -> ()
%0:2 = a.d dense<[1, 2]> : tensor<2xi8> // note
{-# r: { w: "0x00" } #-}"""
    totals = [sum((counts_or_none(text[:cut]) or {}).values()) for cut in range(len(text) + 1)]
    read = [total for total in totals if total]
    assert read == sorted(read)
    assert (read[0], read[-1]) == (1, 4)


def test_a_block_that_ends_in_a_bare_op_is_walked():
    text = "func.func @f() {\n  cf.br ^b\n^b:\n  return\n}"
    assert counts_or_none(text) == {"cf.br": 1, "func.func": 1}
