"""The networks of the second suite that the guard was developed against."""

import torch
from torch import nn
from torch.nn import functional

from pairs.edits import both, depth, edited

# Tokens, points, nodes and channels are all this many, so that a wrong axis changes no shape.
SIZE = 24


def length(steps: int) -> int:
    return steps // 2 if edited("shorter-input") else steps


def residual(x, branch):
    if edited("no-residual"):
        return branch
    if edited("branch-doubled"):
        return branch + branch
    if edited("sum-commuted"):
        return branch + x
    return x + branch


def swap(x):
    """Exchange the last two of three axes."""
    return x.permute(0, 2, 1) if edited("transpose-as-permute") else x.transpose(1, 2)


def mean(x, axis: int):
    return x.sum(axis) / x.shape[axis] if edited("mean-as-sum") else x.mean(axis)


def square(x):
    return x * x if edited("square-as-product") else x**2


def silu(x):
    return x * x.sigmoid() if edited("silu-as-product") else functional.silu(x)


class Dense(nn.Linear):
    def forward(self, x):
        if edited("linear-as-matmul"):
            return x @ self.weight.T + self.bias
        return super().forward(x)


class Mlp(nn.Module):
    def __init__(self, activation, inputs: int = SIZE, outputs: int = SIZE) -> None:
        super().__init__()
        self.activation = activation
        self.widen = Dense(inputs, 2 * SIZE)
        self.narrow = Dense(2 * SIZE, outputs, bias=not edited("no-bias"))

    def forward(self, x):
        hidden = self.widen(x)
        return self.narrow(hidden if edited("no-activation") else self.activation(hidden))


class MixerBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        epsilon = 1e-6 if edited("other-epsilon") else 1e-5
        self.token_norm, self.tokens = nn.LayerNorm(SIZE, epsilon), Mlp(functional.gelu)
        self.channel_norm, self.channels = nn.LayerNorm(SIZE, epsilon), Mlp(functional.gelu)

    def forward(self, x):
        if edited("no-transposes"):
            x = x + self.tokens(self.token_norm(x))
        else:
            x = x + swap(self.tokens(swap(self.token_norm(x))))
        return residual(x, self.channels(self.channel_norm(x)))


class Mixer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.classes = Dense(48, SIZE), Dense(SIZE, 7)
        self.blocks = nn.Sequential(*(MixerBlock() for _ in depth(3)))
        self.example = (torch.randn(2, SIZE, 48),)

    def forward(self, patches):
        return self.classes(
            mean(self.blocks(self.embed(patches)), 2 if edited("other-axis") else 1)
        )


class ConvNextBlock(nn.Module):
    """A block of ConvNeXt V2, with its global response normalisation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        mode = "replicate" if edited("edge-padding") else "zeros"
        self.spatial = nn.Conv2d(width, width, 7, padding=3, groups=width, padding_mode=mode)
        self.norm = nn.LayerNorm(width)
        self.widen = Dense(width, 3 * width)
        self.narrow = Dense(3 * width, width, bias=not edited("no-bias"))
        self.gain = nn.Parameter(torch.ones(3 * width))

    def forward(self, x):
        y = functional.gelu(self.widen(self.norm(self.spatial(x).permute(0, 2, 3, 1))))
        energy = square(y).sum((1, 2), keepdim=True)
        if not edited("no-root"):
            energy = energy.sqrt()
        y = y + self.gain * y * (energy / (energy.mean(-1, keepdim=True) + 1e-6))
        return residual(x, self.narrow(y).permute(0, 3, 1, 2))


class ConvNext(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.Sequential(
            nn.Conv2d(3, 12, 4, 4),
            ConvNextBlock(12),
            nn.Conv2d(12, SIZE, 2, 1 if edited("other-stride") else 2),
            ConvNextBlock(SIZE),
        )
        self.classes = Dense(SIZE, 7)
        self.example = (torch.randn(1, 3, 48, 48),)

    def forward(self, image):
        return self.classes(mean(self.stages(image).flatten(2), 2))


class Conformer(nn.Module):
    """One block: half a feed-forward step, attention, a gated convolution, and the other half."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(SIZE) for _ in range(5))
        self.opening, self.closing = Mlp(silu), Mlp(silu)
        self.query, self.key, self.value = (Dense(SIZE, SIZE) for _ in range(3))
        self.gate, self.mix = nn.Conv1d(SIZE, 2 * SIZE, 1), nn.Conv1d(SIZE, SIZE, 1)
        self.temporal = nn.Conv1d(SIZE, SIZE, 5, groups=SIZE)
        self.statistics = nn.BatchNorm1d(SIZE)
        self.example = (torch.randn(1, length(40), SIZE),)

    def forward(self, x):
        x = x + 0.5 * self.opening(self.norms[0](x))
        x = residual(x, self.attend(self.norms[1](x)))
        x = x + swap(self.convolve(swap(self.norms[2](x))))
        return self.norms[4](x + 0.5 * self.closing(self.norms[3](x)))

    def attend(self, x):
        query, key = both(lambda: self.query(x), lambda: self.key(x))
        scores = query @ swap(key) * SIZE**-0.5
        return scores.softmax(1 if edited("other-axis") else 2) @ self.value(x)

    def convolve(self, x):
        doubled = self.gate(x)
        signal, gate = doubled[:, :SIZE], doubled[:, SIZE:]
        if edited("halves-swapped"):
            signal, gate = gate, signal
        padded = functional.pad(signal * gate.sigmoid(), (2, 2))
        return self.mix(silu(self.statistics(self.temporal(padded))))


class GatedLayer(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.padding = (0, dilation) if edited("looks-ahead") else (dilation, 0)
        self.filter, self.gate = (nn.Conv1d(8, 8, 2, dilation=dilation) for _ in range(2))
        self.onward, self.skip = nn.Conv1d(8, 8, 1), nn.Conv1d(8, 16, 1)

    def forward(self, x):
        past = functional.pad(x, self.padding)
        signal, gate = both(lambda: self.filter(past), lambda: self.gate(past).sigmoid())
        if not edited("no-activation"):
            signal = signal.tanh()
        gated = gate * signal if edited("product-commuted") else signal * gate
        return residual(x, self.onward(gated)), self.skip(gated)


class WaveNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.entry, self.levels = nn.Conv1d(1, 8, 1), nn.Conv1d(16, 32, 1)
        self.layers = nn.ModuleList(GatedLayer(2**n) for n in depth(3))
        self.example = (torch.randn(1, 1, length(96)),)

    def forward(self, samples):
        x, skips = self.entry(samples), []
        for layer in self.layers:
            x, skip = layer(x)
            skips.append(skip)
        return self.levels(sum(skips[1:], skips[0]).relu())


class Tower(nn.Module):
    def __init__(self, rows: int) -> None:
        super().__init__()
        dtype = torch.float32 if edited("wider-tables") else torch.float16
        self.table = nn.Embedding(rows, SIZE, dtype=dtype)
        self.mlp = Mlp(functional.relu, inputs=SIZE + 6)

    def forward(self, ids, features):
        y = self.mlp(torch.cat([mean(self.table(ids).float(), 1), features], 1))
        if edited("not-normalised"):
            return y
        return y * square(y).sum(1, keepdim=True).rsqrt()


class TwoTowers(nn.Module):
    """A recommender, which scores each user of a batch against each item."""

    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = Tower(300), Tower(500)
        history, tags = torch.randint(300, (8, length(20))), torch.randint(500, (8, 4))
        self.example = history, torch.randn(8, 6), tags, torch.randn(8, 6)

    def forward(self, history, profile, tags, details):
        users, items = both(lambda: self.users(history, profile), lambda: self.items(tags, details))
        if edited("operands-swapped"):
            users, items = items, users
        scores = users @ items.T / (0.1 if edited("other-scale") else 0.07)
        return scores.log_softmax(0 if edited("other-axis") else 1)


class ExpertLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router = Dense(SIZE, 3)
        self.experts = nn.ModuleList(Mlp(silu) for _ in range(3))

    def forward(self, x):
        shares, outputs = both(lambda: self.router(x).softmax(1), lambda: self.consult(x))
        return residual(x, (outputs * shares.unsqueeze(2)).sum(1))

    def consult(self, x):
        outputs = [expert(x) for expert in self.experts]
        if edited("expert-repeated"):
            outputs[2] = outputs[1]
        if edited("stack-as-concat"):
            return torch.cat([output.unsqueeze(1) for output in outputs], 1)
        return torch.stack(outputs, 1)


class Experts(nn.Module):
    """A mixture in which every expert sees every row."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(ExpertLayer() for _ in depth(2)))
        self.example = (torch.randn(length(12), SIZE),)

    def forward(self, x):
        return self.layers(x)


class PointNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.survey, self.rotation = nn.Conv1d(3, 16, 1), Dense(16, 9)
        self.lift = nn.Sequential(
            nn.Conv1d(3, 16, 1), nn.BatchNorm1d(16), nn.ReLU(), nn.Conv1d(16, SIZE, 1)
        )
        self.classes = Mlp(functional.relu, outputs=7)
        self.example = (torch.randn(2, 3, SIZE),)

    def forward(self, points):
        centre = points.mean(2, keepdim=True)
        points = centre - points if edited("operands-swapped") else points - centre
        rotation = self.rotation(self.survey(points).relu().amax(2)).reshape(2, 3, 3)
        features = self.lift(rotation @ points)
        if edited("minimum-pooled"):
            return self.classes(features.amin(2))
        return self.classes(features.amax(1 if edited("other-axis") else 2))


class GraphLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.own, self.message = Dense(SIZE, SIZE), Dense(SIZE, SIZE)

    def forward(self, nodes, weights):
        around = weights @ nodes
        contrast = nodes - around if edited("operands-swapped") else around - nodes
        own, message = both(lambda: self.own(nodes), lambda: self.message(contrast))
        y = own + message
        return residual(nodes, y if edited("no-activation") else functional.elu(y))


class GraphNet(nn.Module):
    """A graph convolution over a dense adjacency matrix."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GraphLayer() for _ in depth(3))
        self.classes = Dense(SIZE, 5)
        self.example = torch.randn(SIZE, SIZE), torch.rand(SIZE, SIZE)

    def forward(self, nodes, adjacency):
        weights = adjacency / adjacency.sum(0 if edited("other-axis") else 1, keepdim=True)
        for layer in self.layers:
            nodes = layer(nodes, weights)
        return self.classes(nodes)


NETWORKS = {
    "mixer": (Mixer, "named"),
    "convnext": (ConvNext, "named"),
    "conformer": (Conformer, "named"),
    "wavenet-inline": (WaveNet, "inline"),
    "towers": (TwoTowers, "named"),
    "experts": (Experts, "named"),
    "pointnet-onnx": (PointNet, "onnx"),
    "graph-onnx": (GraphNet, "onnx"),
}
