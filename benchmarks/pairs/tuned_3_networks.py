"""The networks of the third suite that the guard was developed against."""

import torch
from torch import nn
from torch.nn import functional

from pairs.edits import both, depth, edited


def relu(x):
    return torch.maximum(x, torch.zeros_like(x)) if edited("relu-as-maximum") else x.relu()


class DoubleConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        padding = 0 if edited("padded-by-hand") else 1
        self.first = nn.Conv2d(inputs, outputs, 3, padding=padding)
        self.norm = nn.GroupNorm(1 if edited("one-group") else 4, outputs)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, x):
        if edited("padded-by-hand"):
            x = functional.pad(x, (1, 1, 1, 1))
        x = self.first(x)
        x = self.norm(relu(x)) if edited("norm-after-activation") else relu(self.norm(x))
        return relu(self.second(x))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down, self.bottom, self.up = DoubleConv(3, 8), DoubleConv(8, 16), DoubleConv(16, 8)
        self.enlarge, self.classes = nn.ConvTranspose2d(16, 8, 2, 2), nn.Conv2d(8, 3, 1)
        self.example = (torch.randn(1, 3, 32, 32),)

    def forward(self, image):
        skip = self.down(image)
        small = skip[:, :, ::2, ::2] if edited("subsampled") else functional.max_pool2d(skip, 2)
        large = self.enlarge(self.bottom(small))
        if edited("no-skip"):
            skip = torch.zeros_like(large)
        halves = [large, skip] if edited("concat-swapped") else [skip, large]
        return self.classes(self.up(torch.cat(halves, 1)))


class Detector(nn.Module):
    """SSD heads, shared by the levels of a feature pyramid, with three anchors at each place."""

    def __init__(self) -> None:
        super().__init__()
        widths = (3, 8), (8, 16), (16, 32)
        self.stages = nn.ModuleList(nn.Conv2d(old, new, 3, 2, 1) for old, new in widths)
        self.laterals = nn.ModuleList(nn.Conv2d(new, 16, 1) for _, new in widths)
        self.boxes, self.classes = nn.Conv2d(16, 3 * 4, 3, 1, 1), nn.Conv2d(16, 3 * 6, 3, 1, 1)
        self.example = (torch.randn(1, 3, 32, 32),)

    def forward(self, x):
        levels = []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            x = functional.leaky_relu(stage(x), 0.1)
            levels.append(lateral(x))
        # From fine to coarse, a level is read before it has been merged.
        for at in (0, 1) if edited("merged-too-early") else (1, 0):
            mode = "bilinear" if edited("bilinear") else "nearest"
            above = functional.interpolate(levels[at + 1], scale_factor=2, mode=mode)
            levels[at] = above + levels[at] if edited("sum-commuted") else levels[at] + above
        if edited("levels-reversed"):
            levels.reverse()
        boxes, scores = both(
            lambda: self.predict(self.boxes, levels, 4),
            lambda: self.predict(self.classes, levels, 6),
        )
        if edited("sigmoid-scores"):
            return boxes, scores.sigmoid()
        return boxes, scores.softmax(2)

    def predict(self, head, levels, values: int):
        rows = []
        for level in levels:
            y = head(level) if edited("no-permute") else head(level).permute(0, 2, 3, 1)
            rows.append(y.flatten(1) if edited("reshaped-last") else y.reshape(1, -1, values))
        return torch.cat(rows, 1).reshape(1, -1, values)


class StateSpace(nn.Module):
    """A block of Mamba, with its selective scan unrolled."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(16, 1e-6 if edited("other-epsilon") else 1e-5)
        self.widen, self.narrow = nn.Linear(16, 64, bias=False), nn.Linear(32, 16, bias=False)
        self.local = nn.Conv1d(32, 32, 4, padding=3, groups=32)
        self.select, self.step = nn.Linear(32, 16, bias=False), nn.Linear(32, 32)
        self.log_decay, self.direct = nn.Parameter(torch.ones(32, 8)), nn.Parameter(torch.ones(32))
        self.example = (torch.randn(2, 6 if edited("longer-input") else 4, 16),)

    def forward(self, tokens):
        wide = self.widen(self.norm(tokens))
        x, gate = (
            (wide[..., :32], wide[..., 32:]) if edited("chunk-as-slices") else wide.chunk(2, 2)
        )
        start = 1 if edited("window-off-by-one") else 0
        x = self.local(x.transpose(1, 2))[..., start : start + tokens.shape[1]]
        x = functional.silu(x.transpose(1, 2))
        y = self.scan(x)
        if not edited("no-direct-term"):
            y = y + x * self.direct
        return tokens + self.narrow(y * functional.silu(gate))

    def scan(self, x):
        selected, steps = both(lambda: self.select(x), lambda: self.step(x))
        write, read = selected.chunk(2, 2)
        if edited("read-write-swapped"):
            write, read = read, write
        if not edited("no-softplus"):
            steps = functional.softplus(steps)
        decay = (steps.unsqueeze(3) * -self.log_decay.exp()).exp()
        drive = (steps * x).unsqueeze(3) * write.unsqueeze(2)
        state, outputs = torch.zeros(2, 32, 8), []
        for at in range(x.shape[1]):
            earlier = state
            state = decay[:, at] * state + drive[:, at]
            seen = earlier if edited("stale-state") else state
            if edited("readout-as-matmul"):
                outputs.append((seen @ read[:, at].unsqueeze(2)).squeeze(2))
            else:
                outputs.append((seen * read[:, at].unsqueeze(1)).sum(2))
        return torch.stack(outputs, 1)


class LatentBlock(nn.Module):
    """The latents attend to a context, or to themselves, with four heads."""

    def __init__(self, context_width: int) -> None:
        super().__init__()
        self.norm, self.mlp_norm = nn.LayerNorm(32), nn.LayerNorm(32)
        self.query, self.merge = nn.Linear(32, 32, bias=False), nn.Linear(32, 32)
        self.key, self.value = (nn.Linear(context_width, 32, bias=False) for _ in range(2))
        self.widen, self.narrow = nn.Linear(32, 96), nn.Linear(48, 32)

    def forward(self, latents, context=None):
        normed = self.norm(latents)
        if context is None:
            context = normed
        key, value = both(lambda: self.key(context), lambda: self.value(context))
        if edited("key-value-swapped"):
            key, value = value, key
        heads = [x.unflatten(2, (4, 8)).transpose(1, 2) for x in (self.query(normed), key, value)]
        y = functional.scaled_dot_product_attention(*heads)
        if not edited("heads-not-transposed"):
            y = y.transpose(1, 2)
        latents = (normed if edited("residual-after-norm") else latents) + self.merge(
            y.reshape(latents.shape)
        )
        signal, gate = self.widen(self.mlp_norm(latents)).chunk(2, 2)
        if edited("gelu-by-erf"):
            return latents + self.narrow(signal * (0.5 * gate * (1 + (gate * 0.5**0.5).erf())))
        return latents + self.narrow(signal * functional.gelu(gate))


class Perceiver(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.latents = nn.Parameter(torch.ones(1, 12, 32))
        self.positions = nn.Parameter(torch.ones(1, 80, 20))
        self.read, self.classes = LatentBlock(20), nn.Linear(32, 10)
        self.blocks = nn.Sequential(*(LatentBlock(32) for _ in depth(2)))
        self.example = (torch.randn(1, 80, 20),)

    def forward(self, inputs):
        if not edited("no-positions"):
            inputs = inputs + self.positions
        latents = self.blocks(self.read(self.latents, inputs))
        return self.classes(latents.sum(1) / 12 if edited("mean-as-sum") else latents.mean(1))


class ExcitedBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reduce, self.expand = nn.Conv2d(32, 16, 1), nn.Conv2d(16, 32, 1)
        self.spatial = nn.Conv2d(16, 16, 3, padding=1, groups=1 if edited("ungrouped") else 4)
        self.squeeze, self.excite = nn.Linear(32, 8), nn.Linear(8, 32)

    def forward(self, x):
        y = self.expand(self.spatial(self.reduce(x).relu()).relu())
        if edited("gate-after-sum"):
            return ((x + y) * self.gate(y)).relu()
        gate = self.gate(x if edited("gate-from-input") else y)
        return (x + (gate * y if edited("product-commuted") else y * gate)).relu()

    def gate(self, y):
        if edited("pool-as-mean"):
            pooled = y.mean((2, 3))
        elif edited("maximum-pooled"):
            pooled = y.amax((2, 3))
        else:
            pooled = functional.adaptive_avg_pool2d(y, 1).flatten(1)
        gate = self.excite(self.squeeze(pooled).relu())[:, :, None, None]
        return gate if edited("no-sigmoid") else gate.sigmoid()


class SeNet(nn.Module):
    """A ResNeXt with squeeze and excitation."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.classes = nn.Conv2d(3, 32, 3, 2, 1), nn.Linear(32, 10)
        self.blocks = nn.Sequential(ExcitedBlock(), ExcitedBlock())
        self.example = (torch.randn(1, 3, 28, 28),)

    def forward(self, image):
        return self.classes(self.blocks(self.stem(image).relu()).mean((2, 3)))


def shuffle(x):
    """Turn each four channels into a square of pixels."""
    batch, _, height, width = x.shape
    if edited("shuffle-by-hand"):
        x = x.reshape(batch, 3, 2, 2, height, width).permute(0, 1, 4, 2, 5, 3)
    elif edited("depth-first-shuffle"):  # The order of TensorFlow's depth_to_space
        x = x.reshape(batch, 2, 2, 3, height, width).permute(0, 3, 4, 1, 5, 2)
    else:
        return functional.pixel_shuffle(x, 2)
    return x.reshape(batch, 3, 2 * height, 2 * width)


class Upscaler(nn.Module):
    """EDSR, which doubles the size of an image."""

    def __init__(self) -> None:
        super().__init__()
        kernel = 5 if edited("larger-kernel") else 3
        self.head = nn.Conv2d(3, 16, kernel, padding=kernel // 2)
        self.tail = nn.Conv2d(16, 12, 3, padding=1, bias=not edited("no-bias"))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, 1, 1))
            for _ in range(3)
        )
        self.example = (torch.rand(1, 3, 18, 24),)

    def forward(self, image):
        x = shallow = self.head(image - 0.45)
        for block in self.blocks:
            x = x + (block(x) if edited("no-branch-scale") else 0.1 * block(x))
        y = shuffle(self.tail(x if edited("no-long-skip") else x + shallow))
        y = y - 0.45 if edited("mean-subtracted-twice") else y + 0.45
        return y.clamp(min=0).clamp(max=1) if edited("clamp-in-two") else y.clamp(0, 1)


class Dlrm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, 16) for rows in (200, 400, 1000))
        self.bottom = nn.Sequential(nn.Linear(13, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU())
        self.top = nn.Sequential(nn.Linear(16 + 16, 24), nn.ReLU(), nn.Linear(24, 1))
        self.example = torch.rand(8, 13), *(torch.randint(200, (8, 5)) for _ in range(3))

    def forward(self, counts, pages, shops, goods):
        ids = (shops, pages, goods) if edited("ids-swapped") else (pages, shops, goods)
        dense, sparse = both(
            lambda: self.bottom(counts if edited("no-logarithm") else (counts + 1).log()),
            lambda: self.look_up(ids),
        )
        if edited("stack-as-concat"):
            features = torch.cat([dense, *sparse], 1).reshape(8, 4, 16)
        else:
            features = torch.stack([dense, *sparse], 1)
        if edited("product-as-einsum"):
            products = torch.einsum("bik,bjk->bij", features, features)
        else:
            products = features @ features.transpose(1, 2)
        if not edited("no-triangle"):
            products = products.tril(-1)
        y = self.top(torch.cat([dense, products.flatten(1)], 1)).sigmoid()
        return y.sigmoid() if edited("sigmoid-twice") else y

    def look_up(self, ids):
        bags = [table(own) for table, own in zip(self.tables, ids, strict=True)]
        return [bag.mean(1) if edited("mean-pooled") else bag.sum(1) for bag in bags]


class AlibiBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.mlp_norm = nn.LayerNorm(32), nn.LayerNorm(32)
        self.project, self.merge = nn.Linear(32, 96), nn.Linear(32, 32)
        self.mlp = nn.Sequential(nn.Linear(32, 128), nn.GELU("tanh"), nn.Linear(128, 32))

    def forward(self, x, bias, is_future):
        projected = self.project(self.norm(x))
        if edited("heads-not-interleaved"):
            query, key, value = projected.unflatten(2, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        else:
            query, key, value = projected.unflatten(2, (4, 3, 8)).permute(3, 0, 2, 1, 4)
        scores = query @ key.transpose(2, 3)
        if edited("bias-scaled-too"):
            scores = (scores + bias) * 8**-0.5
        else:
            scores = (scores / 8**0.5 if edited("scale-as-division") else scores * 8**-0.5) + bias
        if edited("mask-added"):
            scores = scores + is_future * -1e9
        else:
            scores = scores.masked_fill(is_future, -1e9)
        y = x + self.merge((scores.softmax(3) @ value).transpose(1, 2).flatten(2))
        return y + self.mlp(self.mlp_norm(x if edited("parallel-branches") else y))


class AlibiDecoder(nn.Module):
    """A decoder like BLOOM, whose scores fall with distance, at another slope in each head."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(120, 32), nn.LayerNorm(32)
        self.blocks = nn.ModuleList(AlibiBlock() for _ in range(2))
        self.slopes = nn.Parameter(torch.ones(4, 1, 1))
        self.example = (torch.randint(120, (1, 14)),)

    def forward(self, ids):
        places = torch.arange(ids.shape[1])
        distance = places[None, :] - places[:, None]
        is_future = distance >= 0 if edited("mask-off-by-one") else distance > 0
        bias = 0 if edited("no-alibi") else self.slopes * distance
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x, bias, is_future)
        if not edited("no-final-norm"):
            x = self.norm(x)
        if edited("linear-as-matmul"):
            return x @ self.embed.weight.T
        return functional.linear(x, self.embed.weight)


NETWORKS = {
    "unet": (UNet, "named"),
    "detector-onnx": (Detector, "onnx"),
    "state-space": (StateSpace, "named"),
    "perceiver": (Perceiver, "named"),
    "senet-onnx": (SeNet, "onnx"),
    "upscaler-inline": (Upscaler, "inline"),
    "dlrm": (Dlrm, "named"),
    "alibi": (AlibiDecoder, "named"),
}
