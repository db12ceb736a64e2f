"""Write a function for each op, with seeded sizes, and let IREE print it in both forms.

    python tests/importer/data/forms/make.py

Needs iree-base-compiler. It names the ops that have a rule and are in no function.
"""

import lzma
import random
import re
from pathlib import Path

from iree.compiler import ir

from pytest_npucov.importer.dialects import tensor
from pytest_npucov.importer.dialects.linalg import extensions
from pytest_npucov.importer.dialects.linalg import ops as linalg
from pytest_npucov.importer.dialects.stablehlo import ops as stablehlo
from pytest_npucov.importer.dialects.stablehlo.formulas import FORMULAS
from pytest_npucov.importer.dialects.tosa import ops as tosa
from pytest_npucov.importer.toolkit.computing import arity, by_name

HERE = Path(__file__).parent
SEED = 20
RULED = [
    *linalg._RULES,
    *(name for name in tensor._RULES if name.startswith("tensor.")),
    *(f"iree_linalg_ext.{name}" for name in extensions._RULES),
    *(f"{dialect}.{name}" for name in stablehlo._RULES for dialect in ("stablehlo", "chlo")),
    *(f"tosa.{name}" for name in tosa._RULES),
]
WINDOWED = """conv_1d conv_2d conv_3d conv_1d_ncw_fcw conv_1d_nwc_wcf conv_2d_nchw_fchw
    conv_2d_nhwc_hwcf conv_2d_nhwc_fhwc conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw conv_2d_nhwgc_gfhwc
    conv_3d_ncdhw_fcdhw conv_3d_ndhwc_dhwcf depthwise_conv_1d_nwc_wc depthwise_conv_1d_ncw_cw
    depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwcm depthwise_conv_2d_nchw_chw
    depthwise_conv_3d_ndhwc_dhwc pooling_nhwc_sum pooling_nhwc_max pooling_nhwc_min pooling_nchw_max
    pooling_nchw_sum pooling_nwc_sum pooling_ncw_max pooling_ndhwc_max""".split()
ELEMENTWISE = {*FORMULAS, *by_name(tosa._NAMES_BY_FORMULA), "logistic", "sigmoid"}
# Tried in turn on each elementwise op that no line of ops.txt has, until one is valid.
SIGNATURES = [
    (" ".join([f"NxMx{dtype}"] * count), f"NxMx{result}")
    for count in (1, 2, 3)
    for dtype, result in (("f32", "f32"), ("i32", "i32"), ("i1", "i1"), ("f32", "i1"))
]


def generic(name, operands, result, attributes=""):
    uses = ", ".join(f"${at}" for at in range(len(operands.split())))
    types = ", ".join(f"T{at}" for at in range(len(operands.split())))
    return f'{operands} | %r = "{name}"({uses}) {{{attributes}}} : ({types}) -> tensor<{result}>'


def structured(name, ins, out, attributes=""):
    uses, types = (", ".join(f"{mark}{at}" for at in range(len(ins))) for mark in "$T")
    last = len(ins)
    text = f"%r = {name} {attributes} ins({uses} : {types}) outs(${last} : T{last}) -> T{last}"
    return f"{' '.join([*ins, out])} | {text}"


def named_linalg(chance):
    def shaped(letters, sizes):
        return "".join(f"{sizes[letter]}x" for letter in letters) + "f32"

    for name, layouts in linalg._CONTRACTIONS.items():
        sizes = {letter: chance.randint(2, 9) for letter in "bmnkMNK"}
        *ins, out = (shaped(letters, sizes) for letters in layouts.split(" "))
        zero_points = ["=f32", "=f32"] if "quantized" in name else []
        if name != "contract":  # it needs maps
            yield [structured(f"linalg.{name}", [*ins, *zero_points], out)]
    for name in WINDOWED:
        found = linalg._WINDOWED.fullmatch(f"linalg.{name}")
        image = found["pooled"] or found["image"] or "dhw"[-int(found["rank"]) :]
        axes = [letter for letter in image if letter in "dhw"]
        filters = found["filter"] or "".join(axes)
        result = image if found["pooled"] or found["depthwise"] else image.replace("c", "f")
        sizes = {letter: chance.randint(2, 5) for letter in "ngcfmdhw"}
        stride = 1 if len(image) == len(axes) else chance.randint(1, 3)
        pixels = sizes | {axis: (sizes[axis] - 1) * stride + 3 for axis in axes}
        ins = [shaped(image, pixels), shaped(filters, sizes | dict.fromkeys(axes, 3))]
        strides = f"{{strides = dense<{stride}> : tensor<{len(axes)}xi64>}}" if stride > 1 else ""
        out = shaped(result + ("m" if "m" in filters else ""), sizes)
        yield [structured(f"linalg.{name}", ins, out, strides)]
    for kind, text in linalg._ELEMENTWISE.items():
        data = "NxMxi32" if kind.endswith("signed") else "NxMxf32"
        ins = ["NxMxi1", data, data] if kind == "select" else [data] * arity(text)
        spellings = (f"kind=#linalg.elementwise_kind<{kind}>", f"<{kind}>")
        yield [structured(f"linalg.{kind}", ins, data)]
        yield [structured("linalg.elementwise", ins, data, each) for each in spellings]


def function(line, chance, number):
    """`operands | ops`: `$0` is an operand, `T0` its type, and N, M and K are drawn sizes."""
    sizes = {letter: str(chance.randint(17, 40)) for letter in "NMK"}
    line = re.sub(r"(?:(?<=[x <\[:])|^)[NMK](?=[x\],>])", lambda found: sizes[found[0]], line)
    operands, _, text = line.partition("|")
    types = [
        word[1:] if word[0] == "=" else word if "<" in word else f"tensor<{word}>"
        for word in operands.split()
    ]
    text = re.sub(r"\bT(\d)\b", lambda found: types[int(found[1])], text.replace("$", "%a"))
    arguments = ", ".join(f"%a{at}: {type_}" for at, type_ in enumerate(types))
    return f"func.func @f{number}({arguments}) {{\n{text}\nreturn\n}}"


def is_valid(text):
    try:
        ir.Module.parse(text)
    except ir.MLIRError:
        return False
    return True


def main():
    chance, functions = random.Random(SEED), []
    written = re.sub(r"\n +", " ", (HERE / "ops.txt").read_text())
    for line in written.splitlines():
        if line and not line.startswith("#"):
            functions.append(function(line, chance, len(functions)))
            ir.Module.parse(functions[-1])
    for dialect in ("tosa", "stablehlo"):
        text = (HERE.parents[1] / f"dialects/data/{dialect}.mlir").read_text()
        functions += [
            each.replace("@", f"@{dialect}_", 1)
            for each in re.findall(r"(?ms)^func\.func .*?^}", text)
            if is_valid(each)
        ]

    def missing():
        used = set(re.findall(r"\w+\.\w+", " ".join(functions)))
        return [n for n in RULED if n not in used and ir.Context.current.is_registered_operation(n)]

    guesses = [
        [generic(name, *each) for each in SIGNATURES]
        for name in missing()
        if name.partition(".")[2] in ELEMENTWISE
    ]
    for lines in [*named_linalg(chance), *guesses]:
        texts = (function(line, chance, len(functions)) for line in lines)
        functions += [text for text in [next(filter(is_valid, texts), None)] if text]
    module = ir.Module.parse("\n".join(functions)).operation
    for form in ("custom", "generic"):
        text = module.get_asm(print_generic_op_form=form == "generic")
        (HERE / f"{form}.mlir.xz").write_bytes(lzma.compress(text.encode()))
    print(f"{len(functions)} functions. Without one:", *missing())


if __name__ == "__main__":
    with ir.Context() as context:
        context.load_all_available_dialects()
        main()
