"""Which builds are compared, and what is true of each pair. The product has no say in either."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pairs.builds import LATEST, Build, Counts, constant_bytes, counts_of, written_elements

RELEASES = ("3.4.0", "3.7.1", "3.10.0", "3.12.0", LATEST)
_EVERYWHERE = "aggressive-fusion data-tiling no-hoisting generalised O3"
# For each network, the flags that are tried besides.
FLAGS_OF = {
    "vit": "horizontal-fusion O2 aligned bindings no-multi-use-fusion",
    "bert": "horizontal-fusion zero-fill least-memory no-multi-use-fusion",
    "gpt": "horizontal-fusion O2",
    "translator": "horizontal-fusion bindings",
    "decoder": "horizontal-fusion O2 zero-fill",
    "mobilenet": "pad-fusion O2 im2col zero-fill",
    "gru": "aligned no-multi-use-fusion least-memory",
    "int8": "no-const-eval",
    "resnet-inline": "pad-fusion no-const-eval im2col",
    "resnet-onnx": "pad-fusion no-const-eval bindings",
    "bert-onnx": "horizontal-fusion no-const-eval",
}
# Edits of a network, or flags, whose truth follows from what they do.
HARMLESS = {
    "vit": "reordered generic-form untrained",
    "bert": "reordered other-scale locations",
    "decoder": "generic-form",
    "mobilenet": "locations",
    "gru": "generic-form",
    "resnet-inline": "retrained locations generic-form",
    "resnet-onnx": "retrained",
    "bert-onnx": "retrained reordered",
}
RESPELT = {
    "vit": "reshaped",
    "mobilenet": "relu6-as-clamp",
    "int8": "relu-as-clamp relu-as-where",
    "resnet-inline": "relu-as-clamp relu-as-where",
    "resnet-onnx": "relu-as-clamp",
}
HARMFUL = {
    "vit": "no-bias no-residual no-activation attention-spelt-out",
    "bert": "no-mask no-residual",
    "gpt": "not-causal no-residual",
    "translator": "not-causal",
    "decoder": "no-mask cache-rewritten",
    "mobilenet": "dilated reflected no-residual no-bias average-pool",
    "gru": "no-bias",
    "int8": "wider-weights per-tensor",
    "resnet-inline": "dilated no-bias no-residual",
    "resnet-onnx": "dilated no-bias no-residual average-pool",
    "bert-onnx": "no-mask no-bias no-residual",
}
# The flags before and after a harmful change.
HARMFUL_FLAGS = {
    "vit": ("f16", ""),
    "resnet-inline": ("f16", ""),
    "gru": ("npu", "cpu"),
    "mobilenet": ("npu", "cpu"),
}
# Whether a pair with each label must fail by default, and with the lenient policy. None is either.
EXPECTED = {
    "worse": (True, True),
    "harmful": (True, True),
    "mixed": (True, None),
    "rearranged": (True, None),
    "better": (True, False),
    "same": (None, False),
    "respelt": (None, False),
    "harmless": (False, False),
}
_INLINED_BYTES = 1024  # IREE may write small constants into dispatches, and then binds none
_PRINTING = ("generic-form", "locations")


class Pair(NamedTuple):
    before: Build
    after: Build
    label: str = ""
    """What is true of it, unless the compiler's counts are to say."""

    def __str__(self) -> str:
        return f"{self.before} -> {self.after}"


def all_pairs() -> Iterator[Pair]:
    """Yield the pairs. A flag is both set and cleared, and a release both taken and rolled back."""
    for network, flags in FLAGS_OF.items():
        plain = Build(network)
        steps = [(plain, plain._replace(flags=f)) for f in f"{_EVERYWHERE} {flags}".split()]
        for before, after in [*steps, *pairwise(Build(network, each) for each in RELEASES)]:
            yield from (Pair(before, after), Pair(after, before))
    for label, table in (("harmless", HARMLESS), ("respelt", RESPELT), ("harmful", HARMFUL)):
        for network, edits in table.items():
            for edit in edits.split():
                after = (
                    Build(network, flags=edit) if edit in _PRINTING else Build(f"{network}+{edit}")
                )
                yield Pair(Build(network), after, label)
    for network, sides in HARMFUL_FLAGS.items():
        yield Pair(*(Build(network, flags=flags) for flags in sides), "harmful")


def labelled(pair: Pair, dumps: Mapping[Build, Path]) -> Pair:
    """Return the pair with its label. The compiler may make a harmless edit better or worse."""
    if pair.label == "harmful" or pair.after.flags in _PRINTING:
        return pair
    before, after = (dumps[build] for build in pair[:2])
    label = label_of(counts_of(before), counts_of(after))
    more_constants = constant_bytes(after) - constant_bytes(before)
    # Data tiling gives tensors encodings, and a change of encoding is never only an improvement.
    if label == "better" and (more_constants > 0 or pair.before.flags == "data-tiling"):
        label = "mixed"
    is_alike = written_elements(before) == written_elements(after)
    if label == "same" and (abs(more_constants) > _INLINED_BYTES or not is_alike):
        label = "rearranged"
    return pair._replace(label=pair.label or label if label == "same" else label)


def label_of(before: Counts, after: Counts) -> str:
    """Return what the compiler's counts say of a change of flags or of release."""
    ways = {(new > old) - (new < old) for old, new in zip(before, after, strict=True)} - {0}
    return "mixed" if len(ways) > 1 else {0: "same", 1: "worse", -1: "better"}[sum(ways)]
