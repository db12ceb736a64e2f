"""A small image classifier: a stem, two depthwise-separable blocks and a linear head."""

import torch
from dumps import write_sample
from torch import nn


class ConvNormRelu(nn.Module):
    def __init__(self, inputs, outputs, size, stride=1, groups=1):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU()

    def forward(self, x):
        return self.relu(self.norm(self.conv(x)))


class Separable(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.depthwise = ConvNormRelu(inputs, inputs, 3, stride, groups=inputs)
        self.pointwise = ConvNormRelu(inputs, outputs, 1)

    def forward(self, x):
        return self.pointwise(self.depthwise(x))


class SmallCnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = ConvNormRelu(3, 16, 3, stride=2)
        self.pool = nn.MaxPool2d(2)
        self.blocks = nn.Sequential(Separable(16, 32, stride=1), Separable(32, 64, stride=2))
        self.average = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Linear(64, 10)

    def forward(self, image):
        return self.head(self.average(self.blocks(self.pool(self.stem(image)))).flatten(1))


if __name__ == "__main__":
    torch.manual_seed(0)
    write_sample("small_cnn", SmallCnn(), (torch.rand(1, 3, 64, 64),))
