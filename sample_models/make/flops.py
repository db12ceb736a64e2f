"""GEMM FLOPs (2 x MACs, without bias or softmax) as PyTorch alone counts them."""

import math
from collections import Counter

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

# FlopCounterMode has no formula for these two, and would count them as 0.
MISSING_FORMULAS = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: (
        2 * math.prod(q[:-1]) * k[-2] * (q[-1] + v[-1])
    ),
    torch.ops.aten._int_mm: lambda a, b, *_, **__: 2 * a[0] * a[1] * b[1],
}


def gemm_flops(op, args, out):
    """(kind, 2*MAC) of one ATen call, or None. Bias adds and softmax are not counted."""
    name = getattr(getattr(op, "overloadpacket", None), "__name__", "")
    if "scaled_dot_product" in name:
        q, k, v = args[:3]
        return "attention", 2 * math.prod(q.shape[:-1]) * k.shape[-2] * (q.shape[-1] + v.shape[-1])
    if name in ("conv2d", "convolution"):
        return "conv", 2 * out.numel() * math.prod(args[1].shape[1:])
    if name in ("linear", "matmul", "mm", "bmm", "_int_mm", "addmm", "baddbmm"):
        lhs = args[1] if name in ("addmm", "baddbmm") else args[0]
        kind = {"_int_mm": "int8_matmul", "matmul": "batch_matmul", "bmm": "batch_matmul"}.get(
            name, "linear"
        )
        return kind, 2 * out.numel() * lhs.shape[-1]
    return None


class Tally:
    def __init__(self):
        self.by_module, self.by_kind, self.calls = Counter(), Counter(), Counter()

    def add(self, module, hit):
        if hit:
            kind, flops = hit
            self.by_module[module] += flops
            self.by_kind[kind] += flops
            self.calls[kind] += 1

    @property
    def total(self):
        return sum(self.by_kind.values())

    def kinds(self):
        return {k: {"ops": self.calls[k], "flops": v} for k, v in self.by_kind.most_common()}


def count_eager(model, inputs):
    """Run the Python model on fake tensors; charge each op to the innermost running module."""
    tally, stack, hooks = Tally(), [], []
    for name, module in model.named_modules():
        hooks.append(module.register_forward_pre_hook(lambda *_, name=name: stack.append(name)))
        hooks.append(module.register_forward_hook(lambda *_: stack.__delitem__(-1)))

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types_, args=(), kwargs=None):
            out = op(*args, **(kwargs or {}))
            owner, hit = stack[-1] if stack else "", gemm_flops(op, args, out)
            if (
                hit
                and hit[0] == "batch_matmul"
                and hasattr(model.get_submodule(owner), "in_features")
            ):
                hit = "linear", hit[1]  # F.linear on a strided input dispatches as bmm
            tally.add(owner, hit)
            return out

    with FakeTensorMode(allow_non_fake_inputs=True), Watch():
        model(*inputs)
    for hook in hooks:
        hook.remove()
    counter = FlopCounterMode(display=False, custom_mapping=MISSING_FORMULAS)
    with FakeTensorMode(allow_non_fake_inputs=True), counter:
        model(*inputs)
    assert tally.total == counter.get_total_flops(), "the two counts of the eager model differ"
    return tally


def count_graph(graph):
    """Count only the nodes of a functional FX graph that its output depends on."""
    live, todo = set(), [graph.output_node()]
    while todo:
        node = todo.pop()
        if node not in live:
            live.add(node)
            todo += node.all_input_nodes
    tally = Tally()
    for node in graph.nodes:
        if node in live and node.op == "call_function":
            args = torch.fx.node.map_arg(node.args, lambda n: n.meta.get("val"))
            path = [p for p, _ in node.meta.get("nn_module_stack", {}).values()] or [""]
            tally.add(path[-1].split("@")[0], gemm_flops(node.target, args, node.meta.get("val")))
    return tally
