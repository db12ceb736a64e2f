"""Exports networks to MLIR, with random weights. Needs torch, iree-turbine and onnx.

python -m pairs.export NAME[+EDIT] FILE [NAME[+EDIT] FILE ...]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from iree.turbine import aot
from torch import nn

from pairs import (
    held_out_networks,
    timed_networks,
    tuned_1_networks,
    tuned_2_networks,
    tuned_3_networks,
    tuned_4_networks,
    tuned_5_networks,
    tuned_6_networks,
)
from pairs.edits import choose_edits, edited

NETWORKS = (
    tuned_1_networks.NETWORKS
    | tuned_2_networks.NETWORKS
    | tuned_3_networks.NETWORKS
    | tuned_4_networks.NETWORKS
    | tuned_5_networks.NETWORKS
    | tuned_6_networks.NETWORKS
    | held_out_networks.NETWORKS
    | timed_networks.NETWORKS
)


def export(name: str, path: Path) -> None:
    base, *edits = name.split("+")
    choose_edits(edits)
    torch.manual_seed(edited("retrained"))
    make, form = NETWORKS[base]
    network = make().eval()
    for parameter in network.parameters() if not edited("untrained") else ():
        if parameter.is_floating_point():
            nn.init.normal_(parameter)
    if base in timed_networks.NETWORKS:
        aot.save_module_parameters(path.with_suffix(".irpa"), network)
        np.save(path.with_suffix(".npy"), *network.example)
    if form == "onnx":
        stored = path.with_suffix(".onnx")
        torch.onnx.export(network, network.example, stored, dynamo=False, opset_version=20)
        importer = sys.executable, "-m", "iree.compiler.tools.import_onnx"
        subprocess.run([*importer, stored, "-o", path], check=True)
        return
    if form == "named":
        aot.externalize_module_parameters(network)
    aot.export(network, *network.example).save_mlir(path)


if __name__ == "__main__":
    for name, file in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        export(name, Path(file))
