"""Fit the host model on two models profiled on this CPU, and predict the third.

    python benchmarks/calibration.py [FOLDER]

Needs torch, transformers and iree-turbine. The weights are random, so nothing is downloaded.
First each model is left out in turn and predicted from the shapes in its trace. Then the ViT is
predicted from its MLIR alone. FOLDER keeps the traces and the targets.
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers as hf
from iree.turbine import aot

from pytest_npucov.cli import main
from pytest_npucov.importer.build import build_graph
from pytest_npucov.mlir.reading.reader import read_module
from pytest_npucov.npu.profile import Profile
from pytest_npucov.npu.simulate import simulate
from pytest_npucov.npu.target.loading import load_target
from pytest_npucov.report.terminal.traces import comparison_text
from pytest_npucov.traces.capture import profile_torch
from pytest_npucov.traces.compare import compare
from pytest_npucov.traces.reading import read_trace

Models = dict[str, tuple[torch.nn.Module, torch.Tensor]]

TURNS, RUNS = 20, 3
ENCODER = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}


def models() -> Models:
    torch.manual_seed(0)
    image, tokens = torch.randn(1, 3, 224, 224), torch.randint(1000, (1, 128))
    resnet = hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    bert = hf.BertConfig(num_hidden_layers=4, vocab_size=1000)
    return {
        "resnet18": (hf.ResNetModel(resnet), image),
        "bert": (hf.BertModel(bert), tokens),
        "vit": (hf.ViTModel(hf.ViTConfig(num_hidden_layers=6, **ENCODER)), image),
    }


def simulated_on_host(module: torch.nn.Module, example: torch.Tensor, target: Path) -> Profile:
    """From the exported MLIR, with an NPU that takes no kernel."""
    dump, host_only = target.with_name("model.torch.mlir"), target.with_name("host_only.toml")
    module.config.return_dict = False
    aot.externalize_module_parameters(module.eval())
    aot.export(module, example).save_mlir(dump)
    host_only.write_text(f'extends = "{target.name}"\nwithout = {list_kinds(target)}\n')
    graph = build_graph(read_module(dump))
    return Profile(simulate(graph, load_target(host_only.name, host_only.parent)))


def list_kinds(target: Path) -> list[str]:
    return sorted({rule.kind for rule in load_target(target.name, target.parent).rules})


def record(built: Models, folder: Path) -> dict[str, str]:
    """A trace for each model. They take turns, since a shared machine's speed drifts."""
    events: dict[str, list[object]] = {name: [] for name in built}
    turn = folder / "turn.json"
    for _ in range(TURNS):
        for name, (module, example) in built.items():
            profile_torch(module, example, iterations=RUNS, warmup=0, threads=1, save_to=turn)
            events[name] += json.loads(turn.read_text())["traceEvents"]
    turn.unlink()
    for name in built:
        (folder / f"{name}.json").write_text(json.dumps({"traceEvents": events[name]}))
    return {name: str(folder / f"{name}.json") for name in built}


def run(folder: Path) -> int:
    built = models()
    traces = record(built, folder)
    profiles = {name: read_trace(path, attribution="top-level") for name, path in traces.items()}
    for name, profile in profiles.items():
        print(f"{name}: {profile.latency_ms:.1f} ms, spread {profile.latency_spread_ms:.1f} ms")
    status = main(["calibrate", *traces.values(), "-o", str(folder / "all.toml"), "--force"])

    target = folder / "without_vit.toml"
    words = [traces["resnet18"], traces["bert"], "--check", traces["vit"], "-o", str(target)]
    with contextlib.redirect_stdout(io.StringIO()):
        status = status or main(["calibrate", *words, "--force"])
    simulated = simulated_on_host(*built["vit"], target)
    print(f"\nvit from its MLIR, with {len(simulated.uncosted)} kernels uncosted")
    print(comparison_text(compare(simulated.events, profiles["vit"].events)))
    return status


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(run(Path(sys.argv[1] if len(sys.argv) > 1 else scratch)))
