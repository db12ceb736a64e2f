"""Nothing changes unseen: one token of a real dump is changed at a time.

The guard must fail or refuse the file, or the token must be on the list of noise. A change that
MLIR's own verifier refuses is none that a compiler could write. For a wider run, set
NPUCOV_TOKENS to the number of changes in each dump.
"""

import os
import random
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from pytest_npucov.importer.dialects.declared.description import DialectOp
from pytest_npucov.importer.dialects.declared.dialect import BUILT_IN
from pytest_npucov.importer.unread.tables import noise_list
from pytest_npucov.mlir.reading.source import read_source
from pytest_npucov.support.errors import NpucovError
from tests.fixtures.archives import unpacked
from tests.fixtures.dumps import Guarded

ROOT = Path(__file__).parents[3]
CHANGES = int(os.environ.get("NPUCOV_TOKENS", "6"))
DUMPS = [
    "sample_models/small_cnn/model.torch.mlir.gz",
    "sample_models/small_cnn/module.1.input.mlir.gz",
    "sample_models/small_cnn/module.4.global-optimization.mlir.gz",
    "sample_models/small_cnn/module.7.stream.mlir.gz",
    "sample_models/tiny_decoder/model.torch.mlir.gz",
    "tests/npu/data/quantised/int4_fused.6.flow.mlir.xz",
    "tests/data/sophgo_resnet18/resnet18.top.mlir.xz",
    "tests/data/sophgo_resnet18/resnet18.tpu.mlir.xz",
    "tests/data/sophgo_resnet18/resnet18.final.mlir.xz",
    "tests/data/tenstorrent_mlp/mlp.ttir.mlir",
    "tests/data/tenstorrent_mlp/mlp.ttnn.mlir",
    "tests/importer/data/net.onnx.mlir.xz",
    "tests/importer/data/net.stablehlo.mlir.xz",
    "tests/npu/data/vela/resnet8.tosa.mlir.xz",
]
# What the list of noise sets aside before any attribute is looked at.
SET_ASIDE = re.compile(
    r"""//.* | \{-\#[\s\S]*?\#-\} | \bloc(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))
      | [%@^][\w$.#-]+ | @"[^"]*" | dense_resource<[^>]*> | dense<"[^"]*"> | !quant\.\w+<[^>]*>
      | (?:tensor|memref)<[^<>]*>(?=[^\n]*\s->\s) | !torch\.vtensor<[^<>]*>(?=[^\n]*\s->\s)""",
    re.VERBOSE,
)
REPEATED = re.compile(r"(?:(?:tensor|tile|shape)<[\dx, ]*|sizes = \[[\d, ]*)$")
OF_A_NUMBER = re.compile(r"(?:\d : |array<)$")
TOKEN = re.compile(r'"[^"\n]*"|(?<![\w.#!])-?\d+(?:\.\d+(?:[eE][-+]?\d+)?)?|(?<![\w.#!])[\w.]+')
SIBLINGS = [
    ("true", "false"),
    ("ogt", "olt", "ugt", "ult", "oeq", "oge", "ole"),
    ("slt", "sgt", "sle", "sge", "eq", "ne"),
    ("arith.addf", "arith.mulf", "arith.subf", "arith.divf"),
    ("arith.maximumf", "arith.minimumf"),
    ("math.exp", "math.rsqrt", "math.tanh"),
    ("f32", "f16", "bf16"),
    ("i32", "i64", "i8"),
    ("SINGLE_ROUND", "DOUBLE_ROUND"),
    ("DEFAULT", "HIGHEST"),
    ("dram", "l1"),
]


def other_token(token):
    """Return a token that could stand in this one's place, or None if none comes to mind."""
    if token.startswith('"'):
        return f'{token[:-1]}2"'
    if re.fullmatch(r"-?\d+", token):
        return str(int(token) + 1)
    if re.fullmatch(r"-?\d+\.\d.*", token):
        return f"{float(token) + 0.5:e}"
    group = next((group for group in SIBLINGS if token in group), None)
    return group and group[group.index(token) - 1]


def changes(text, count):
    """Return the start, end and new text of some tokens, from as many kinds of place as can be."""
    visible = SET_ASIDE.sub(lambda match: re.sub(r".", " ", match[0]), text)
    by_place = {}
    for token in TOKEN.finditer(visible):
        if new := other_token(token[0]):
            before = visible[visible.rfind("\n", 0, token.start()) + 1 : token.start()]
            words = re.findall(r"[A-Za-z_][\w.]+", before)
            by_place.setdefault((*words[:1], *words[-1:]), []).append((*token.span(), new))
    generator = random.Random(0)
    ranked = []
    for alike in by_place.values():
        generator.shuffle(alike)
        ranked += [(rank + generator.random(), change) for rank, change in enumerate(alike)]
    return [change for _, change in sorted(ranked)[:count]]


def is_noise(text, start):
    """Tell from the text alone whether an entry of the list, or a description's, covers a token."""
    before = text[text.rfind("\n", 0, start) + 1 : start]
    if (("func" not in before or "->" in before) and REPEATED.search(before)) or OF_A_NUMBER.search(
        before
    ):
        return True
    if before.lstrip().startswith("%") and "[<umin" in before:  # a further line of util.assume.int
        return True
    names = re.findall(r"([\w.]+)\s*[=(<]", before)
    ops = re.findall(r"[a-z_]+\.[\w.]+", before)[:2]
    roles = {"func.func": "function", "util.func": "function", "util.global": "global"}
    owners = [*ops, *(roles[op] for op in ops if op in roles), *re.findall(r"^\s*(module)", before)]
    if "function" in owners:
        owners += "argument", "result"
    for entry in noise_list():
        if any(fnmatchcase(owner, glob) for owner in owners for glob in entry.ops.split()):
            globs = entry.names.split()
            is_whole_op = {"value", "msg", "flow.parameter.named", "element_type"} & set(globs)
            is_whole_op = is_whole_op or ("name" in globs and text[start] == '"' and not names[1:])
            if is_whole_op or any(fnmatchcase(n, glob) for n in names[-2:] for glob in globs):
                return True
    described = [glob for op in ops for glob in described_noise(op)]
    return any(fnmatchcase(n, glob.rpartition(".")[2]) for n in names[-1:] for glob in described)


def described_noise(op):
    return BUILT_IN.shared(DialectOp(op, "", (), (), {}), {}).all_noise


def is_valid(text):
    """Return whether MLIR accepts a text. It does not know the vendors' own attributes."""
    ir = pytest.importorskip("iree.compiler.ir")
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        try:
            ir.Module.parse(text)
        except ir.MLIRError:
            return False
    return True


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.rpartition("/")[2])
def test_a_changed_token_fails_or_is_refused_or_is_noise(dump, tmp_path, monkeypatch):
    monkeypatch.delenv(
        "NPUCOV_RAISE_BUGS"
    )  # a rule that trips over an invalid op leaves it uncosted
    text = read_source(ROOT / dump)
    guard = Guarded(tmp_path, text)
    assert not guard.against(text).failed
    caught, unseen = 0, []
    for start, end, new in changes(text, CHANGES):
        changed = text[:start] + new + text[end:]
        try:
            has_passed = not guard.against(changed).failed
        except NpucovError:
            has_passed = False
        if not has_passed:
            caught += 1
        elif not is_noise(text, start) and (is_valid(changed) or not is_valid(text)):
            line = text[text.rfind("\n", 0, start) + 1 : start].strip()
            unseen.append(f"{line[:50]} ... {line[-60:]} [{text[start:end]} -> {new}]")
    assert caught
    assert not unseen, "\n".join(unseen)


@pytest.mark.parametrize("level", ["executable-configurations", "executable-targets"])
def test_a_changed_token_of_a_schedule_or_a_target_fails(level, tmp_path, tmp_path_factory):
    """The rest of a late dump is on the list of noise."""
    (dump,) = (unpacked("late", tmp_path_factory) / "plain").glob(f"*.{level}.mlir")
    text = read_source(dump)
    counts = r"(?:\n +%\w+ = arith\.constant \d+ : index)+(?=\n +hal\.return)"
    decided = re.compile(rf"\n#(?:config|translation|executable_target).*|{counts}")
    visible = [" "] * len(text)
    for found in decided.finditer(text):
        visible[found.start() : found.end()] = re.sub(
            r'data_layout = "[^"]*"|(?<=\d : )i\d+', lambda noise: " " * len(noise[0]), found[0]
        )
    guard = Guarded(tmp_path, text, level=level)
    tried = changes("".join(visible), 2 * CHANGES)
    passed = [
        f"{text[start - 40 : end]} -> {new}"
        for start, end, new in tried
        if not guard.against(text[:start] + new + text[end:]).failed
    ]
    assert (bool(tried), passed) == (True, [])
