"""The networks of the fourth suite that the guard was developed against."""

import torch
from torch import nn
from torch.nn import functional

from pairs.edits import both, edited


def windows(x):
    """Cut a map of 8 x 8 into four windows of 4 x 4."""
    if not edited("windows-as-strips"):
        x = x.reshape(2, 4, 2, 4, -1).transpose(1, 2)
    return x.reshape(4, 16, -1)


def rolled(x, by: int):
    if edited("roll-as-slices"):
        x = torch.cat([x[-by:], x[:-by]], 0)
        return torch.cat([x[:, -by:], x[:, :-by]], 1)
    return x.roll(by, 0) if edited("shifted-on-one-axis") else x.roll((by, by), (0, 1))


class WindowBlock(nn.Module):
    def __init__(self, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.norm, self.project, self.merge = nn.LayerNorm(24), nn.Linear(24, 72), nn.Linear(24, 24)
        self.mlp = nn.Sequential(nn.LayerNorm(24), nn.Linear(24, 48), nn.GELU(), nn.Linear(48, 24))
        self.relative = nn.Embedding(7 * 7, 3)
        places = torch.arange(16) // 4 * 7 + torch.arange(16) % 4
        self.register_buffer("offsets", places[:, None] - places + 24)
        bands = torch.tensor([0, 0, 0, 0, 1, 1, 2, 2])
        regions = (3 * bands[:, None] + bands).reshape(2, 4, 2, 4).transpose(1, 2).reshape(4, 1, 16)
        self.register_buffer("mask", (regions.unsqueeze(3) != regions.unsqueeze(2)) * -100.0)

    def forward(self, x):
        y = rolled(self.norm(x), -self.shift) if self.shift else self.norm(x)
        query, key, value = self.project(windows(y)).reshape(4, 16, 3, 3, 8).permute(2, 0, 3, 1, 4)
        scores = query @ key.mT * 8**-0.5 if edited("scale-on-scores") else query * 8**-0.5 @ key.mT
        scores = scores + self.relative(self.offsets).permute(2, 0, 1)
        if self.shift and not edited("no-shift-mask"):
            scores = scores + self.mask
        y = self.merge((scores.softmax(3) @ value).transpose(1, 2).flatten(2))
        y = y.reshape(2, 2, 4, 4, 24).transpose(1, 2).reshape(8, 8, 24)
        if self.shift and not edited("not-shifted-back"):
            y = rolled(y, self.shift)
        x = x + y
        return x + self.mlp(x)


class Swin(nn.Module):
    """A stage of a Swin transformer, with a head that segments the image."""

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.blocks = nn.Conv2d(3, 24, 4, 4), nn.Sequential(*map(WindowBlock, (0, 2)))
        self.reduce = nn.Sequential(nn.LayerNorm(96), nn.Linear(96, 48, bias=False))
        self.classes = nn.Linear(48, 10)
        self.example = (torch.randn(1, 3, 32, 32),)

    def forward(self, image):
        x = self.blocks(self.patches(image)[0].permute(1, 2, 0))
        corners = (0, 0), (1, 0), (0, 1), (1, 0) if edited("corner-repeated") else (1, 1)
        merged = torch.cat([x[row::2, column::2] for row, column in corners], 2)
        return self.classes(self.reduce(merged))


def convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    if groups > 1 and not edited("depthwise-activated"):
        return nn.Sequential(layer, nn.BatchNorm2d(outputs))
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


class ShuffleUnit(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        early, late = (stride, 1) if edited("stride-on-pointwise") else (1, stride)
        self.main = nn.Sequential(
            convolution(12, 12, 1, early), convolution(12, 12, 3, late, 12), convolution(12, 12, 1)
        )
        self.side = None
        if stride > 1:
            self.side = nn.Sequential(convolution(12, 12, 3, stride, 12), convolution(12, 12, 1))

    def forward(self, x):
        if self.side is None:
            x = torch.cat([x[:, :12], self.main(x[:, 12:])], 1)
        else:
            x = torch.cat([self.side(x), self.main(x)], 1)
        if edited("shuffle-as-gather"):
            return x[:, [at // 2 + at % 2 * 12 for at in range(24)]]
        groups = (12, 2) if edited("shuffle-inverted") else (2, 12)
        return x.reshape(1, *groups, 5, 5).transpose(1, 2).reshape(1, 24, 5, 5)


class ShuffleNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.classes = convolution(3, 12, 3, 2), nn.Linear(24, 10)
        self.units = nn.Sequential(*map(ShuffleUnit, (2, 1, 1)))
        self.example = (torch.randn(1, 3, 40, 40),)

    def forward(self, image):
        x = self.stem(image)
        if edited("pool-padded-at-end"):  # As Caffe and TensorFlow do
            x = self.units(functional.max_pool2d(x, 3, 2, ceil_mode=True))
        else:
            x = self.units(functional.max_pool2d(x, 3, 2, 1))
        if edited("head-as-convolution"):
            kernel, pooled = self.classes.weight[:, :, None, None], x.mean((2, 3), keepdim=True)
            return functional.conv2d(pooled, kernel, self.classes.bias).flatten(1)
        scores = self.classes(x.mean((2, 3)))
        return scores.softmax(1) if edited("softmax-appended") else scores


class Wrapper(nn.Module):
    """Changes only the names of a network's weights, as DataParallel does."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.example = module, module.example

    def forward(self, *inputs):
        return self.module(*inputs)


def encoded(x, octaves: int):
    angles = (x.unsqueeze(-1) * 2.0 ** torch.arange(octaves)).flatten(-2)
    return torch.cat([x, angles.sin(), angles.sin() if edited("sine-twice") else angles.cos()], -1)


class Nerf(nn.Module):
    """A radiance field, which renders 10 rays from 12 samples of each."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(39, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU())
        self.density = nn.Linear(32, 1)
        self.colour = nn.Sequential(nn.Linear(47, 16), nn.ReLU(), nn.Linear(16, 3), nn.Sigmoid())
        self.example = torch.rand(10, 1, 3), torch.rand(10, 1, 3), torch.rand(10, 12, 1)

    def forward(self, origins, directions, gaps):
        depths = gaps.cumsum(1)
        if edited("points-by-addcmul"):
            points = torch.addcmul(origins, directions, depths)
        else:
            points = origins + directions * depths
        if edited("points-through-f16"):
            points = points.half().float()
        if not edited("view-not-unit"):
            directions = functional.normalize(directions, dim=2)
        hidden, view = both(lambda: self.trunk(encoded(points, 6)), lambda: encoded(directions, 2))
        colours = self.colour(torch.cat([hidden, view.expand(-1, 12, -1)], 2))
        density = self.density(hidden)
        thickness = gaps * (density.abs() if edited("absolute-density") else density.relu())
        opacity = -(-thickness).expm1() if edited("opacity-by-expm1") else 1 - (-thickness).exp()
        passed = thickness.cumsum(1)
        if not edited("inclusive-sum"):
            passed = functional.pad(passed[:, :-1], (0, 0, 1, 0))
        weights = opacity * (-passed).exp()
        pixels = (weights * colours).sum(1)
        return pixels if edited("depth-not-returned") else (pixels, (weights * depths).sum(1))


class Coupling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Conv2d(12, 12, 1)
        self.net = nn.Sequential(nn.Conv2d(6, 16, 3, 1, 1), nn.ReLU(), nn.Conv2d(16, 12, 3, 1, 1))

    def forward(self, x):
        kept, changed = self.mix(x).split(6, 1)
        affine = self.net(changed if edited("conditioned-on-itself") else kept)
        if edited("split-in-blocks"):
            shift, raw = affine.split(6, 1)
        else:
            shift, raw = affine[:, 0::2], affine[:, 1::2]
        log_scale = 2 * (2 * raw).sigmoid() - 1 if edited("tanh-by-sigmoid") else raw.tanh()
        if edited("hard-tanh"):
            log_scale = functional.hardtanh(raw)
        if edited("shift-before-scale"):
            changed = (changed + shift) * log_scale.exp()
        else:
            changed = changed * log_scale.exp() + shift
        volume = log_scale.flatten(1).sum(1) if edited("sum-flat") else log_scale.sum((1, 2, 3))
        return torch.cat([kept, changed], 1), volume


class Glow(nn.Module):
    """A normalising flow, which gives a latent and the logarithm of its couplings' determinant."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = nn.ModuleList(Coupling() for _ in range(3))
        self.example = (torch.rand(2, 3, 12, 12),)

    def forward(self, image):
        x = image.reshape(2, 3, 6, 2, 6, 2).permute(0, 1, 3, 5, 2, 4).reshape(2, 12, 6, 6)
        total = None
        for step in self.steps:
            x, volume = step(x)
            total = volume if total is None or edited("total-overwritten") else total + volume
        return x, total


def modulated(x, shift, scale):
    epsilon = 1e-5 if edited("other-epsilon") else 1e-6
    if edited("norm-by-hand"):
        centred = x - x.mean(2, keepdim=True)
        x = centred / (centred.square().mean(2, keepdim=True) + epsilon).sqrt()
    elif edited("norm-not-centred"):
        x = functional.rms_norm(x, (32,), eps=epsilon)
    else:
        x = functional.layer_norm(x, (32,), eps=epsilon)
    return x + x * scale + shift if edited("product-expanded") else x * (1 + scale) + shift


class ModulatedBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.modulation = nn.Sequential(nn.SiLU(), nn.Linear(32, 6 * 32))
        self.attention = nn.MultiheadAttention(32, 2, batch_first=not edited("batch-second"))
        self.widen, self.narrow = nn.Linear(32, 64), nn.Linear(64, 32)

    def forward(self, x, condition):
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(condition).chunk(6, 2)
        y = modulated(x, shift, scale)
        x = x + gate * self.attention(y, y, y, need_weights=False)[0]
        y = self.widen(modulated(x, mlp_shift, mlp_scale))
        y = y * (1.702 * y).sigmoid() if edited("quick-gelu") else functional.gelu(y)
        if edited("idle-dropout"):
            y = functional.dropout(y, 0.1, self.training)
        return x + (gate if edited("gate-reused") else mlp_gate) * self.narrow(y)


class Denoiser(nn.Module):
    """A diffusion transformer, whose norms are modulated by the time step and a class."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.noise = nn.Linear(16, 32), nn.Linear(32, 16)
        self.time, self.labels = nn.Linear(16, 32), nn.Embedding(100, 32)
        self.blocks = nn.ModuleList(ModulatedBlock() for _ in range(2))
        self.example = torch.randn(2, 9, 16), torch.rand(2, 1, 1), torch.randint(100, (2, 1))

    def forward(self, patches, time, label):
        angles = (time[:1] if edited("first-time-for-all") else time) * (-torch.arange(8.0)).exp()
        condition = self.time(torch.cat([angles.cos(), angles.sin()], 2)) + self.labels(label)
        x = self.embed(patches)
        for block in self.blocks:
            x = block(x, condition)
        return self.noise(x)


def length(x):
    if edited("length-by-norm"):
        return torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    if edited("taxicab-length"):
        return x.abs().sum(-1, keepdim=True)
    return (x * x).sum(-1, keepdim=True).sqrt()


def squashed(x):
    size = length(x)
    return x * (size / (1 + size * size))


class Capsules(nn.Module):
    """A capsule network, with its routing by agreement unrolled."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.primary = nn.Conv2d(1, 8, 5), nn.Conv2d(8, 8, 5, 2)
        self.poses = nn.Parameter(torch.ones(32, 5, 6, 4))
        self.example = (torch.rand(3 if edited("larger-batch") else 2, 1, 16, 16),)

    def forward(self, image):
        x = self.primary(self.stem(image).relu()).reshape(-1, 2, 4, 16).mT.reshape(-1, 32, 4)
        if edited("votes-by-matmul"):
            votes = (self.poses @ squashed(x)[:, :, None, :, None]).squeeze(4)
        else:
            votes = torch.einsum("ijdk,bik->bijd", self.poses, squashed(x))
        logits = torch.zeros(image.shape[0], 32, 5, 1)
        for _ in range(2 if edited("one-round-fewer") else 3):
            total = (logits.softmax(2) * votes).sum(1, keepdim=True)
            parents = squashed(total)
            agreement = (votes * (total if edited("agreement-unsquashed") else parents)).sum(
                3, True
            )
            logits = agreement if edited("agreement-forgotten") else logits + agreement
        return length(parents).flatten(1)


class ScalesBlock(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.scales = nn.ModuleList(nn.Conv1d(8, 8, 3, 1, dilation, dilation) for _ in range(2))
        self.mix = nn.Sequential(nn.Conv1d(24, 24, 1), nn.ReLU(), nn.BatchNorm1d(24))

    def forward(self, x):
        first, second, third = x.split(8, 1)
        second = self.scales[0](second).relu()
        third = self.scales[1](third if edited("scales-not-chained") else third + second).relu()
        return x + self.mix(torch.cat([first, second, third], 1))


class Speaker(nn.Module):
    """ECAPA-TDNN, which pools the frames of an utterance into a weighted mean and deviation."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.embed = nn.Conv1d(20, 24, 5, padding=2), nn.Linear(96, 16)
        self.first, self.second = ScalesBlock(2), ScalesBlock(3)
        self.attention = nn.Sequential(nn.Conv1d(48, 12, 1), nn.Tanh(), nn.Conv1d(12, 48, 1))
        self.example = (torch.randn(2, 20, 30),)

    def forward(self, frames):
        frames = frames - frames.mean((0, 2) if edited("mean-over-batch") else 2, keepdim=True)
        early = self.first(self.stem(frames).relu())
        x = torch.cat([early, self.second(early)], 1)
        if edited("last-frame-dropped"):
            x = x[:, :, :-1]
        weights = self.attention(x).softmax(2)
        if edited("one-weight-per-frame"):
            weights = weights.mean(1, keepdim=True)
        mean = (weights * x).sum(2)
        if edited("variance-of-deviations"):
            variance = (weights * (x - mean.unsqueeze(2)) ** 2).sum(2)
        elif edited("variance-uncentred"):
            variance = (weights * x**2).sum(2)
        else:
            variance = (weights * x**2).sum(2) - mean**2
        variance = variance.clamp(min=1e-4)
        deviation = variance**0.5 if edited("root-as-power") else variance.sqrt()
        return self.embed(torch.cat([mean, deviation], 1))


class Stereo(nn.Module):
    """Estimates disparity from a volume of matching costs, as GC-Net does."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 5, 2, 2), nn.ReLU(), nn.Conv2d(8, 6, 3, 1, 1))
        self.filter = nn.Sequential(nn.Conv3d(6, 4, 3, 1, 1), nn.ReLU(), nn.Conv3d(4, 1, 3, 1, 1))
        self.example = torch.rand(1, 3, 16, 28), torch.rand(1, 3, 16, 28)

    def forward(self, left, right):
        if edited("views-batched"):
            near, far = self.features(torch.cat([left, right])).split(1)
        else:
            near, far = both(lambda: self.features(left), lambda: self.features(right))
        if edited("views-exchanged"):
            near, far = far, near
        volume = torch.stack([self.cost(near, far, by) for by in range(4)], 2)
        costs = self.filter(volume).squeeze(1)
        if edited("hard-minimum"):
            disparity = costs.argmin(1, keepdim=True).float()
        else:
            disparity = ((-costs).softmax(1) * torch.arange(4.0).view(4, 1, 1)).sum(1, keepdim=True)
        corners = edited("corners-aligned")
        return functional.interpolate(disparity, (16, 28), mode="bilinear", align_corners=corners)

    def cost(self, near, far, by: int):
        far = far.roll(by, 3) if edited("wraps-around") else functional.pad(far, (by, 0))[..., :14]
        gap = near - far
        if edited("squared-cost"):
            return gap * gap
        return torch.where(gap < 0, -gap, gap) if edited("abs-as-where") else gap.abs()


NETWORKS = {
    "swin": (Swin, "named"),
    "shufflenet-onnx": (
        lambda: Wrapper(ShuffleNet()) if edited("wrapped") else ShuffleNet(),
        "onnx",
    ),
    "nerf": (Nerf, "named"),
    "glow-inline": (Glow, "inline"),
    "denoiser": (Denoiser, "named"),
    "capsules": (Capsules, "named"),
    "speaker-onnx": (Speaker, "onnx"),
    "stereo": (Stereo, "named"),
}
