import heapq
import json
import random
from collections import Counter

import pytest
from msgspec import to_builtins

from pytest_npucov.layers.analysis import analyse
from pytest_npucov.layers.classes import read_classes
from pytest_npucov.layers.summary import summarise
from pytest_npucov.support.errors import NpucovError

TEXT = "model.vlm_with_expert.vlm.model.text_model"


def shuffled(graph):
    """The same dataflow, with independent kernels in another order."""
    chance = random.Random(0)
    waiting = {k: {b.producer for b in k.inputs if b.producer} for k in graph.kernels}
    readers = {kernel: [] for kernel in graph.kernels}
    for kernel, producers in waiting.items():
        for producer in producers:
            readers[producer].append(kernel)
    rank = {k: (not k.load_time, chance.random(), k) for k in graph.kernels}
    ready = sorted(rank[kernel] for kernel, producers in waiting.items() if not producers)
    graph.kernels = []
    while ready:
        graph.kernels.append(kernel := heapq.heappop(ready)[-1])
        for reader in readers[kernel]:
            waiting[reader].remove(kernel)
            if not waiting[reader]:
                heapq.heappush(ready, rank[reader])
    chance.shuffle(graph.weights)
    return graph


@pytest.mark.parametrize("model", ["smolvla_fp8", "tiny_decoder"])
def test_the_order_of_independent_ops_changes_nothing(sample, model, level):
    found = sample(model, level)
    again = to_builtins(summarise(analyse(shuffled(found.build())), {}))
    assert json.dumps(again, indent=1) == json.dumps(
        to_builtins(summarise(found.graph, {})), indent=1
    )


def test_nor_does_it_without_names(sample, level):
    graphs = [
        sample("tiny_decoder", level).build(),
        shuffled(sample("tiny_decoder", level).build()),
    ]
    for weight in (weight for graph in graphs for weight in graph.weights):
        weight.name = ""
    assert to_builtins(summarise(analyse(graphs[0]), {})) == to_builtins(
        summarise(analyse(graphs[1]), {})
    )


def test_the_layers_flops_sum_to_the_levels(sample, level):
    found = sample("smolvla_fp8", level)
    layers = to_builtins(summarise(found.graph, {}))["layers"].values()
    assert (
        sum(layer["gemm_flops"] for layer in layers) == found.truth["levels"][level]["gemm_flops"]
    )


def test_smolvla_expands_145_fp8_weights_at_load_time(sample):
    layers = to_builtins(summarise(sample("smolvla_fp8", "global-opt").graph, {}))["layers"]
    assert sum(layer["expanded_weights"] for layer in layers.values()) == 145
    query = layers[f"{TEXT}.layers.0.self_attn.q_proj"]
    assert (query["stored_dtypes"], query["compute_dtypes"]) == (["f8E4M3FN", "i8"], ["bf16"])
    assert (query["weight_bytes"], query["resident_bytes"]) == (960 * 960 + 960 * 30, 960 * 960 * 2)


@pytest.mark.parametrize(
    ("model", "families"),
    [
        ("tiny_decoder", {"embedding": 1, "norm": 5, "self_attention": 2, "mlp": 2, "head": 1}),
        ("small_cnn", {"convolution": 5, "head": 1}),
    ],
)
def test_blocks_are_the_same_at_every_level(sample, model, level, families):
    blocks = to_builtins(summarise(sample(model, level).graph, {}))["blocks"]
    assert Counter(block["family"] for block in blocks) == families


def test_every_other_layer_of_smolvlas_expert_attends_across(sample, level):
    blocks = to_builtins(summarise(sample("smolvla_fp8", level).graph, {}))["blocks"]
    across = [(b["parent"], b["index"]) for b in blocks if b["family"] == "cross_attention"]
    assert across == [(f"model.vlm_with_expert.lm_expert.layers.{n}", n) for n in range(1, 16, 2)]


def test_a_chain_that_recurs_is_a_candidate_for_fusion(analysed):
    graph = analysed("a exp x; b sin a; c exp y; d sin c; e cos y; f neg e", results="bdf")
    (candidate,) = to_builtins(summarise(graph, {}))["fusion_candidates"]
    assert (candidate["chain"], candidate["count"]) == (["exp", "sin"], 2)
    assert candidate["saved_bytes"] == 2 * 2 * (8 * 8 * 4)


def test_classes_are_read_from_a_readme_with_folded_ranges(tmp_path):
    (tmp_path / "README.md").write_text(
        "# Net\n\n```python\nprint(\n    model)\n```\n\n```\nNet(\n  (gone): None\n"
        "  (layers): ModuleList(\n    (0-1): 2 x Block(\n      (fc): Linear(in_features=2)\n    )\n"
        "    (2): Last()\n  )\n  (head): Linear(in_features=2)\n)\n```\n"
    )
    assert read_classes(tmp_path / "README.md") == {
        "": "Net",
        "layers": "ModuleList",
        **dict.fromkeys(["layers.0", "layers.1"], "Block"),
        **dict.fromkeys(["layers.0.fc", "layers.1.fc", "head"], "Linear"),
        "layers.2": "Last",
    }


def test_a_file_without_a_printed_model_is_refused(tmp_path):
    (tmp_path / "modules.txt").write_text("nothing here")
    with pytest.raises(NpucovError, match="holds no printed model"):
        read_classes(tmp_path / "modules.txt")
