"""The networks of the first suite that the guard was developed against."""

import torch
from torch import nn
from torch.nn import functional

from pairs.edits import edited

WIDTH, HEADS, TOKENS, CONTEXT = 32, 4, 16, 64


def relu(x):
    if edited("relu-as-clamp"):
        return x.clamp(min=0)
    return torch.where(x > 0, x, 0.0) if edited("relu-as-where") else functional.relu(x)


def relu6(x):
    return x.clamp(0, 6) if edited("relu6-as-clamp") else functional.relu6(x)


def heads(x):
    if torch.onnx.is_in_onnx_export():  # ONNX cannot infer the shape of an unflatten
        return x.reshape(int(x.shape[0]), -1, HEADS, WIDTH // HEADS).transpose(1, 2)
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self, is_fused: bool) -> None:
        super().__init__()
        self.is_fused = is_fused
        self.q, self.k, self.v = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.out = nn.Linear(WIDTH, WIDTH, bias=not edited("no-bias"))

    def forward(self, x, source, mask=None, is_causal=False):
        if edited("reordered"):
            v, k, q = heads(self.v(source)), heads(self.k(source)), heads(self.q(x))
        else:
            q, k, v = heads(self.q(x)), heads(self.k(source)), heads(self.v(source))
        return self.attend(q, k, v, mask, is_causal)

    def attend(self, q, k, v, mask, is_causal=False):
        mask = None if edited("no-mask") else mask
        if self.is_fused and not edited("attention-spelt-out"):
            y = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal)
        else:
            scores = q @ k.transpose(-1, -2) * (0.25 if edited("other-scale") else 0.35)
            y = (scores if mask is None else scores + mask).softmax(-1) @ v
        y = y.transpose(1, 2)
        is_onnx = torch.onnx.is_in_onnx_export()
        return self.out(y.reshape(int(y.shape[0]), -1, WIDTH) if is_onnx else y.flatten(2))


class Block(nn.Module):
    def __init__(self, is_fused=True, has_cross=False, is_causal=False) -> None:
        super().__init__()
        self.is_causal = is_causal and not edited("not-causal")
        self.norm1, self.attention = nn.LayerNorm(WIDTH), Attention(is_fused)
        self.cross = Attention(is_fused) if has_cross else None
        self.norm2 = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x, mask=None, memory=None):
        normed = self.norm1(x)
        x = x + self.attention(normed, normed, mask, self.is_causal)
        return self.feed(x if self.cross is None else x + self.cross(x, memory))

    def feed(self, x):
        hidden = self.up(self.norm2(x))
        if edited("reshaped"):
            hidden = hidden.flatten().view(hidden.shape)
        y = self.down(hidden if edited("no-activation") else functional.gelu(hidden))
        return y if edited("no-residual") else x + y


class Vit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, 8, 8)
        self.position = nn.Parameter(torch.randn(1, TOKENS, WIDTH))
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(WIDTH, 10)
        self.example = (torch.randn(1, 3, 32, 32),)

    def forward(self, image):
        x = self.patches(image).flatten(2).transpose(1, 2) + self.position
        return self.head(self.blocks(x).mean(1))


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(100, WIDTH)
        self.blocks = nn.ModuleList(Block(is_fused=False) for _ in range(2))
        self.pooler = nn.Linear(WIDTH, WIDTH)
        self.example = torch.zeros(2, TOKENS, dtype=torch.int64), torch.ones(2, TOKENS)

    def forward(self, tokens, present):
        x, mask = self.words(tokens), (1 - present[:, None, None]) * -1e4
        for block in self.blocks:
            x = block(x, mask)
        return self.pooler(x[:, 0]).tanh()


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(100, WIDTH), nn.Embedding(TOKENS, WIDTH)
        self.blocks = nn.Sequential(*(Block(is_causal=True) for _ in range(3)))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 100, bias=False)
        self.example = (torch.zeros(1, TOKENS, dtype=torch.int64),)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(TOKENS))
        return self.head(self.norm(self.blocks(x)))


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(100, WIDTH)
        self.encoder, self.decoder = Block(), Block(has_cross=True, is_causal=True)
        self.example = tuple(torch.zeros(1, n, dtype=torch.int64) for n in (TOKENS, 8))

    def forward(self, source, target):
        memory = self.encoder(self.words(source))
        return self.decoder(self.words(target), memory=memory) @ self.words.weight.T


class Decoder(nn.Module):
    """One step of decoding, which writes one row of each cache."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        caches = (torch.zeros(1, HEADS, CONTEXT, WIDTH // HEADS) for _ in range(4))
        self.example = torch.randn(1, 1, WIDTH), torch.tensor([5]), *caches

    def forward(self, x, position, *caches):
        rows, written = torch.arange(CONTEXT), []
        mask = torch.where(rows <= position, 0.0, -1e4).view(1, 1, 1, CONTEXT)
        for block, *old in zip(self.blocks, caches[::2], caches[1::2], strict=True):
            normed, attention = block.norm1(x), block.attention
            for cache, project in zip(old, (attention.k, attention.v), strict=True):
                row = heads(project(normed))
                if edited("cache-rewritten"):
                    written.append(torch.where((rows == position)[:, None], row, cache))
                else:
                    written.append(cache.index_copy(2, position, row))
            x = block.feed(x + attention.attend(heads(attention.q(normed)), *written[-2:], mask))
        return x, *written


class Inverted(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        wide, spread = 4 * width, 2 if edited("dilated") else 1
        mode = "reflect" if edited("reflected") else "zeros"
        self.expand, self.norm = nn.Conv2d(width, wide, 1, bias=False), nn.BatchNorm2d(wide)
        self.depthwise = nn.Conv2d(wide, wide, 3, 1, spread, spread, wide, padding_mode=mode)
        self.gate = nn.Conv2d(wide, wide, 1)
        self.project = nn.Conv2d(wide, width, 1, bias=not edited("no-bias"))

    def forward(self, x):
        y = relu6(self.depthwise(relu6(self.norm(self.expand(x)))))
        y = self.project(y * self.gate(y.mean((2, 3), keepdim=True)).sigmoid())
        return y if edited("no-residual") else x + y


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        spread = 2 if edited("dilated") else 1
        self.first = nn.Conv2d(width, width, 3, padding=spread, dilation=spread)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=not edited("no-bias"))

    def forward(self, x):
        y = self.second(relu(self.first(x)))
        return relu(y if edited("no-residual") else x + y)


class Convolutional(nn.Module):
    def __init__(self, block: type[nn.Module]) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, 2, 1)
        self.pool = nn.AvgPool2d(2) if edited("average-pool") else nn.MaxPool2d(2)
        self.blocks = nn.Sequential(block(8), block(8))
        self.head = nn.Linear(8, 10)
        self.example = (torch.randn(1, 3, 32, 32),)

    def forward(self, image):
        return self.head(self.blocks(self.pool(relu(self.stem(image)))).mean((2, 3)))


class Gru(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inputs, self.hidden = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Linear(WIDTH, 10, bias=not edited("no-bias"))
        self.example = torch.randn(3, 2, WIDTH), torch.randn(2, WIDTH)

    def forward(self, steps, state):
        for step in self.inputs(steps):
            new, old = step.chunk(3, -1), self.hidden(state).chunk(3, -1)
            reset, keep = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
            state = (1 - keep) * (new[2] + reset * old[2]).tanh() + keep * state
        return self.head(state)


class Int8Linear(nn.Module):
    """A linear layer whose weights are stored as integers, with a scale for each channel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        dtype = torch.int16 if edited("wider-weights") else torch.int8
        stored = torch.randint(-127, 127, (outputs, inputs), dtype=dtype)
        self.weight = nn.Parameter(stored, requires_grad=False)
        self.scale = nn.Parameter(torch.rand(1 if edited("per-tensor") else outputs, 1))

    def forward(self, x):
        return functional.linear(x, self.weight.float() * self.scale)


class Int8Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Int8Linear(*n) for n in ((64, 128), (128, 128), (128, 16)))
        self.example = (torch.randn(4, 64),)

    def forward(self, x):
        for layer in self.layers:
            x = relu(layer(x))
        return x


# Each network, and how its weights are written: as named parameters, inline, or through ONNX.
NETWORKS = {
    "vit": (Vit, "named"),
    "bert": (Bert, "named"),
    "gpt": (Gpt, "named"),
    "translator": (Translator, "named"),
    "decoder": (Decoder, "named"),
    "mobilenet": (lambda: Convolutional(Inverted), "named"),
    "gru": (Gru, "named"),
    "int8": (Int8Mlp, "named"),
    "resnet-inline": (lambda: Convolutional(Residual), "inline"),
    "resnet-onnx": (lambda: Convolutional(Residual), "onnx"),
    "bert-onnx": (Bert, "onnx"),
}
