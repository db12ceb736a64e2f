"""Checks the labels of the held-out suite's edits against PyTorch's results. Needs torch.

    cd benchmarks && python -m pairs.outputs

With the same weights and inputs, harmful and unmoved edits must change the output; no other may.
"""

import math
import sys
import zlib

import torch

from pairs.edits import choose_edits
from pairs.held_out_networks import NETWORKS
from pairs.suite import BREAKING, all_pairs

_TOLERANCE = 1e-4  # Of the largest output; rounding and another epsilon stay below it


def output_of(name: str) -> torch.Tensor:
    base, *edits = name.split("+")
    choose_edits(edits)
    make, _ = NETWORKS[base]
    network = make().eval().requires_grad_(False)
    # Seeds come from names, so that an edit which adds or drops a weight leaves the others alone.
    for key, parameter in network.named_parameters():
        torch.manual_seed(zlib.crc32(key.removeprefix("module.").encode()))
        parameter.normal_(std=parameter[0].numel() ** -0.5)
    torch.manual_seed(0)
    inputs = []
    for example in network.example:
        if example.is_floating_point():
            inputs.append(torch.rand_like(example))
        else:
            inputs.append(torch.randint_like(example, 100))
    results = network(*inputs)
    if isinstance(results, torch.Tensor):
        results = [results]
    return torch.cat([result.flatten() for result in results])


def main() -> None:
    wrong = []
    for pair in all_pairs("held-out"):
        if not pair.is_edit:
            continue
        before, after = output_of(pair.before.network), output_of(pair.after.network)
        change = math.inf
        if before.shape == after.shape:
            change = float((after - before).abs().max() / before.abs().max())
        print(f"{pair.after.network}: {pair.label}, changes the output by {change:.1e}")
        if math.isnan(change) or (change > _TOLERANCE) != (pair.label in BREAKING):
            wrong.append(pair.after.network)
    if wrong:
        sys.exit(f"These labels are wrong: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
