"""Fit the host model on two models profiled on this CPU, and predict the third.

    python benchmarks/calibration.py [FOLDER]

Needs torch and transformers. The weights are random, so nothing is downloaded. Each model is
left out in turn. FOLDER keeps the traces and the target that is fitted to all three.
"""

import sys
import tempfile
from pathlib import Path

import torch
import transformers as hf

from pytest_npucov.cli import main
from pytest_npucov.traces.capture import profile_torch

ITERATIONS = 40
ENCODER = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}


def models() -> dict[str, tuple[torch.nn.Module, torch.Tensor]]:
    torch.manual_seed(0)
    image, tokens = torch.randn(1, 3, 224, 224), torch.randint(1000, (1, 128))
    resnet = hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    bert = hf.BertConfig(num_hidden_layers=4, vocab_size=1000)
    return {
        "resnet18": (hf.ResNetModel(resnet), image),
        "bert": (hf.BertModel(bert), tokens),
        "vit": (hf.ViTModel(hf.ViTConfig(num_hidden_layers=6, **ENCODER)), image),
    }


def run(folder: Path) -> int:
    traces = []
    for name, (module, example) in models().items():
        traces.append(str(folder / f"{name}.json.gz"))
        profile = profile_torch(
            module, example, iterations=ITERATIONS, threads=1, save_to=traces[-1]
        )
        print(f"{name}: {profile.latency_ms:.1f} ms, spread {profile.latency_spread_ms:.1f} ms")
    return main(["calibrate", *traces, "--output", str(folder / "host.toml"), "--force"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(run(Path(sys.argv[1] if len(sys.argv) > 1 else scratch)))
