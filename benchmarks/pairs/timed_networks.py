"""The networks of the timed suite. A call takes a millisecond or so, which hides its overhead."""

import torch
from torch import nn


class Chain(nn.Sequential):
    def __init__(self, shape: tuple[int, ...], *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.example = (torch.randn(shape),)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(128), nn.Linear(128, 3 * 128)
        self.feed = nn.Sequential(
            nn.LayerNorm(128), nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128)
        )
        self.example = (torch.randn(64, 128),)

    def forward(self, x):
        q, k, v = self.project(self.norm(x)).view(64, 3, 4, 32).permute(1, 2, 0, 3)
        weights = (q @ k.transpose(1, 2) / 512).softmax(-1)
        x = x + (weights @ v).transpose(0, 1).flatten(1)
        return x + self.feed(x)


def perceptron() -> nn.Module:
    return Chain(
        (64, 256),
        nn.Linear(256, 512),
        nn.ReLU(),
        nn.Linear(512, 256),
        nn.ReLU(),
        nn.Linear(256, 32),
    )


def ragged() -> nn.Module:
    """Return a perceptron with no size that is a multiple of a vector, so that loops are peeled."""
    return Chain((61, 203), nn.Linear(203, 301), nn.Tanh(), nn.Linear(301, 99))


def convolutions() -> nn.Module:
    return Chain(
        (1, 8, 34, 34),
        nn.Conv2d(8, 16, 3),
        nn.ReLU(),
        nn.Conv2d(16, 32, 1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 16, 3),
    )


NETWORKS = {
    "perceptron": (perceptron, "named"),
    "ragged": (ragged, "named"),
    "encoder": (Encoder, "named"),
    "convolutions": (convolutions, "inline"),
}
