"""Networks that no library offers, under the names that their authors' checkpoints give the weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ExposureConvNet(nn.Module):
    """The MNIST network of Hendrycks, Mazeika and Dietterich (2019). It reads 28×28 grey pixels from 0 to 1."""

    def __init__(self, classes: int = 10) -> None:
        super().__init__()
        self.conv1, self.conv2, self.dropout = nn.Conv2d(1, 10, 5), nn.Conv2d(10, 20, 5), nn.Dropout2d(0.5)
        self.fc1, self.fc2 = nn.Linear(320, 50), nn.Linear(50, classes)

    def forward(self, images: Tensor) -> Tensor:
        maps = _sigmoid_gelu(F.max_pool2d(self.conv1(images), 2))
        maps = _sigmoid_gelu(F.max_pool2d(self.dropout(self.conv2(maps)), 2))
        logits: Tensor = self.fc2(_sigmoid_gelu(self.fc1(maps.flatten(1))))
        return logits


def _sigmoid_gelu(values: Tensor) -> Tensor:
    return values * torch.sigmoid(1.702 * values)


class DenseNetBC(nn.Module):
    """DenseNet-BC (Huang et al. 2017) for 32×32 images, as it was trained for ODIN (Liang et al. 2018)."""

    def __init__(self, classes: int = 10, depth: int = 100, growth: int = 12) -> None:
        super().__init__()
        layers = (depth - 4) // 6
        self.conv1 = nn.Conv2d(3, 2 * growth, 3, padding=1, bias=False)
        self.block1 = DenseBlock(2 * growth, layers, growth)
        self.trans1 = Transition(self.block1.width)
        self.block2 = DenseBlock(self.block1.width // 2, layers, growth)
        self.trans2 = Transition(self.block2.width)
        self.block3 = DenseBlock(self.block2.width // 2, layers, growth)
        self.bn1, self.fc = nn.BatchNorm2d(self.block3.width), nn.Linear(self.block3.width, classes)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.block3(self.trans2(self.block2(self.trans1(self.block1(self.conv1(images))))))
        logits: Tensor = self.fc(self.bn1(maps).relu_().mean((2, 3)))
        return logits


class DenseBlock(nn.Sequential):
    def __init__(self, width: int, layers: int, growth: int) -> None:
        super().__init__()
        self.layer = nn.Sequential(*(DenseLayer(width + index * growth, growth) for index in range(layers)))
        self.width = width + layers * growth


class DenseLayer(nn.Module):
    """Adds `growth` channels to those that it reads, through a bottleneck of four times as many."""

    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(width), nn.Conv2d(width, 4 * growth, 1, bias=False)
        self.bn2, self.conv2 = nn.BatchNorm2d(4 * growth), nn.Conv2d(4 * growth, growth, 3, padding=1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        narrow = self.conv1(self.bn1(maps).relu_())
        return torch.cat([maps, self.conv2(self.bn2(narrow).relu_())], 1)


class Transition(nn.Module):
    """Halves the channels and the sides."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(width), nn.Conv2d(width, width // 2, 1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return F.avg_pool2d(self.conv1(self.bn1(maps).relu_()), 2)
