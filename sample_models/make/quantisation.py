"""Linear layers with fp8 or int8 weights, written in ops that torch.export and IREE take."""

import math
import types

import torch
import torch.nn.functional as F
from torch import nn

BF16 = torch.bfloat16
BLOCK = 32


def frozen(t):
    return nn.Parameter(t, requires_grad=False)


class QuantLinear(nn.Module):
    # lerobot casts activations to `layer.weight.dtype`, and reads nothing else from it.
    weight = types.SimpleNamespace(dtype=BF16)

    def __init__(self, linear):
        super().__init__()
        self.out_features, self.in_features = linear.weight.shape
        self.bias = linear.bias

    def extra_repr(self):
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class MXFP8Linear(QuantLinear):
    """OCP MX weights: e4m3 elements, one e8m0 scale per 32 inputs. Activations stay bf16."""

    def __init__(self, linear):
        super().__init__(linear)
        blocks = linear.weight.float().unflatten(1, (-1, BLOCK))
        exponent = (blocks.abs().amax(2).log2().floor() - 8).clamp(-126, 127)  # e4m3 emax is 8
        elements = (blocks / exponent.exp2()[..., None]).clamp(-448, 448)
        self.weight_fp8 = frozen(elements.flatten(1).to(torch.float8_e4m3fn))
        self.weight_scale = frozen((exponent + 127).to(torch.uint8))

    def forward(self, x):
        # An e8m0 byte is the exponent field of an f32; 0xFF means NaN.
        # `<<`, because stock IREE cannot legalise torch.bitwise_left_shift(tensor, scalar).
        e = self.weight_scale
        scale = (e.int() << 23).view(torch.float32).clamp(min=2.0**-126)
        scale = torch.where(e != 0xFF, scale, math.nan).to(BF16)
        w = self.weight_fp8.to(BF16).view(self.out_features, -1, BLOCK) * scale[..., None]
        return F.linear(x, w.view(self.out_features, -1), self.bias)


class Int8Linear(QuantLinear):
    """Per-channel int8 weights, per-token dynamic int8 activations, i32 accumulation."""

    def __init__(self, linear):
        super().__init__(linear)
        w = linear.weight.float()
        step = w.abs().amax(1).clamp(min=1e-8) / 127
        self.weight_int8 = frozen((w / step[:, None]).round().to(torch.int8))
        self.weight_scale = frozen(step.to(BF16))

    def forward(self, x):
        rows = x.reshape(-1, self.in_features)
        step = rows.abs().amax(1, keepdim=True).clamp(min=1e-5) / 127
        q = (rows / step).round().clamp(-127, 127).to(torch.int8)
        y = torch._int_mm(q, self.weight_int8.t()).to(BF16) * step * self.weight_scale
        y = y.view(*x.shape[:-1], self.out_features)
        return y if self.bias is None else y + self.bias


def quantise(model):
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear) and not name.endswith("lm_head"):
            kind = Int8Linear if module.in_features % BLOCK else MXFP8Linear
            model.set_submodule(name, kind(module))
