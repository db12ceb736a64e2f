"""Record the PyTorch traces in this folder again, with PyTorch's own figures as the truth."""

import gzip
import json
import socket
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function, schedule
from torch.utils.flop_counter import FlopCounterMode

HERE = Path(__file__).parent
RUNS = 3


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 32), nn.LayerNorm(32)
        self.qkv, self.up, self.down = nn.Linear(32, 96), nn.Linear(32, 64), nn.Linear(64, 32)

    def forward(self, tokens):
        x = self.embed(tokens)
        q, k, v = self.qkv(self.norm(x)).view(1, 12, 3, 4, 8).permute(2, 0, 3, 1, 4)
        mixed = (q @ k.transpose(-1, -2)).softmax(-1) @ v
        x = x + mixed.transpose(1, 2).reshape(1, 12, 32)
        return x + self.down(nn.functional.gelu(self.up(x)))


def convnet():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, padding=1, groups=4),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(8, 4, 2, stride=2),
        nn.Upsample(scale_factor=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 10),
    )


def record(name, model, example, steps):
    """With `steps`, the profiler's schedule marks the runs; otherwise an annotation does."""
    model.eval()
    with FlopCounterMode(display=False) as counter:
        model(example)
    plan = schedule(wait=0, warmup=1, active=RUNS, repeat=1) if steps else None
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True, schedule=plan) as profiler:
        for _ in range(RUNS + steps):
            with record_function("inference"):
                model(example)
            if steps:
                profiler.step()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/{name}.json")
        text = Path(folder, f"{name}.json").read_text().replace(f"{folder}/", "")
    text = text.replace(socket.gethostname(), "host")
    (HERE / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    ops = [op for op in profiler.key_averages() if op.key.startswith("aten::")]
    top_level = {}
    for event in profiler.events():
        if event.name.startswith("aten::") and event.cpu_parent.name == "inference":
            top_level[event.name] = top_level.get(event.name, 0) + event.cpu_time_total
    truth = {
        "torch": torch.__version__,
        "runs": RUNS,
        "gemm_flops": counter.get_total_flops(),
        "calls": {op.key: op.count for op in ops},
        "self_us": {op.key: round(op.self_cpu_time_total, 3) for op in ops},
        "top_level_us": {key: round(us, 3) for key, us in top_level.items()},
    }
    (HERE / f"{name}.truth.json").write_text(json.dumps(truth, indent=1) + "\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    record("block", Block(), torch.arange(12)[None], steps=False)
    record("convnet", convnet(), torch.randn(1, 3, 32, 32), steps=True)
