"""A two-layer language model with int8 weights, exported as a prefill and a decode step.

Both take any length up to LONGEST, and share their weights. The KV cache is passed as arguments.
"""

import torch
from dumps import write_entries
from torch import nn
from torch.nn import functional

VOCABULARY, WIDTH, HIDDEN, LAYERS = 1024, 256, 512, 2
HEADS, KV_HEADS, HEAD_WIDTH = 4, 2, 64
LONGEST = 4096
CHECKED_LENGTHS = (128, 2048)


class Int8Linear(nn.Module):
    """Stores int8 weights with a scale for each output channel, and multiplies in f16."""

    def __init__(self, inputs, outputs):
        super().__init__()
        numbers = torch.randint(-127, 128, (outputs, inputs), dtype=torch.int8)
        self.weight = nn.Parameter(numbers, requires_grad=False)
        self.scale = nn.Parameter(torch.rand(outputs, 1) / 1000)

    def forward(self, x):
        return functional.linear(x, self.weight.to(x.dtype) * self.scale)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = Int8Linear(WIDTH, HEADS * HEAD_WIDTH)
        self.key = Int8Linear(WIDTH, KV_HEADS * HEAD_WIDTH)
        self.value = Int8Linear(WIDTH, KV_HEADS * HEAD_WIDTH)
        self.out = Int8Linear(HEADS * HEAD_WIDTH, WIDTH)

    def forward(self, x, past):
        query, key, value = (
            project(x).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        if past:
            key, value = torch.cat([past[0], key], 2), torch.cat([past[1], value], 2)
        shared = [each.repeat_interleave(HEADS // KV_HEADS, 1) for each in (key, value)]
        mixed = functional.scaled_dot_product_attention(query, *shared, is_causal=not past)
        return self.out(mixed.transpose(1, 2).flatten(2)), [key, value]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH, 1e-5)
        self.attention = Attention()
        self.mlp_norm = nn.RMSNorm(WIDTH, 1e-5)
        self.mlp = nn.Sequential(Int8Linear(WIDTH, HIDDEN), nn.SiLU(), Int8Linear(HIDDEN, WIDTH))

    def forward(self, x, past):
        mixed, cache = self.attention(self.attention_norm(x), past)
        x = x + mixed
        return x + self.mlp(self.mlp_norm(x)), cache


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = Int8Linear(WIDTH, VOCABULARY)

    def forward(self, tokens, cache=()):
        """Return the logits of the next token, and the keys and values of every token so far."""
        x, extended = self.embedding(tokens), []
        for at, layer in enumerate(self.layers):
            x, own = layer(x, cache[2 * at : 2 * at + 2])
            extended += own
        return self.head(x[:, -1:]), *extended


def inputs(length):
    """Return the arguments of each entry point, for a prompt and a cache of this length."""
    cache = [torch.zeros(1, KV_HEADS, length, HEAD_WIDTH).half() for _ in range(2 * LAYERS)]
    return {
        "prefill": (torch.zeros(1, length, dtype=torch.int64),),
        "decode": (torch.zeros(1, 1, dtype=torch.int64), cache),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    length = torch.export.Dim.DYNAMIC(max=LONGEST)
    dynamic = {
        "prefill": {"tokens": {1: length}},
        "decode": {"tokens": None, "cache": [{2: length}] * (2 * LAYERS)},
    }
    write_entries("tiny_llm", LanguageModel().half(), inputs, dynamic, CHECKED_LENGTHS)
