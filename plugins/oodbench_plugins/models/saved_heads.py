"""Giving a library's network the head that a checkpoint was trained with."""

import warnings
from collections import defaultdict
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from oodbench import UserError

Activation = Literal["relu", "leaky-relu", "gelu", "silu", "hardswish", "tanh", "none"]
ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky-relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "hardswish": nn.Hardswish,
    "tanh": nn.Tanh,
    "none": nn.Identity,
}


def under(weights: dict[str, Tensor], part: str) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in weights.items() if name.startswith(f"{part}.")}


def replaced_part(network: nn.Module, head: str, weights: dict[str, Tensor]) -> str:
    """People replace a network's last layer, or else the whole Sequential that ends in it."""
    outer = head.rpartition(".")[0]
    if not outer or not isinstance(network.get_submodule(outer), nn.Sequential):
        return head
    own = network.state_dict()
    before = under(own, outer).keys() - under(own, head).keys()
    kept = before and all(name in weights and weights[name].shape == own[name].shape for name in before)
    return head if kept or under(weights, outer).keys() == under(own, outer).keys() else outer


def fit_head(network: nn.Module, head: str, weights: dict[str, Tensor], activation: Activation | None) -> None:
    """Make the head what the weights describe. What cannot be read from them is left for loading to refuse."""
    part = replaced_part(network, head, weights)
    saved, own = under(weights, part), under(network.state_dict(), part)
    if not saved:
        network.set_submodule(part, nn.Identity())
        return
    fits = {name: each.shape for name, each in saved.items()} == {name: each.shape for name, each in own.items()}
    if fits or not isinstance(last := network.get_submodule(head), nn.Linear):
        return
    layers: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in saved.items():
        place, _, kind = name.rpartition(".")
        layers[place][kind] = tensor
    if not all("weight" in tensors and tensors["weight"].ndim in (1, 2) for tensors in layers.values()):
        return
    places = {place.removeprefix(f"{part}."): _layer(tensors) for place, tensors in layers.items()}
    if layers.keys() == {part}:
        network.set_submodule(part, places[part])
        return
    if len(layers) == 1:
        [(place, tensors)] = layers.items()
        if tensors["weight"].shape[1:] == (last.in_features,) and len(own) <= 2:
            network.set_submodule(head, _layer(tensors))
            weights.update({f"{head}.{kind}": weights.pop(f"{place}.{kind}") for kind in tensors})
            return
    if all(place.isdigit() for place in places):
        network.set_submodule(part, _sequential({int(place): each for place, each in places.items()}, part, activation))


def _layer(tensors: dict[str, Tensor]) -> nn.Module:
    weight = tensors["weight"]
    if weight.ndim == 2:
        return nn.Linear(weight.shape[1], len(weight), bias="bias" in tensors)
    return nn.BatchNorm1d(len(weight)) if "running_mean" in tensors else nn.LayerNorm(len(weight))


def _sequential(layers: dict[int, nn.Module], name: str, activation: Activation | None) -> nn.Module:
    """Layers without weights leave gaps. The first between two linear layers is the activation; the rest, dropout."""
    steps = [layers.get(place, nn.Identity()) for place in range(max(layers) + 1)]
    linear = [place for place, step in enumerate(steps) if isinstance(step, nn.Linear)]
    for start, stop in pairwise(linear):
        if gaps := [place for place in range(start, stop) if place not in layers]:
            if activation is None:
                raise UserError(
                    f"The checkpoint's head, '{name}', has {len(linear)} linear layers, and no file says what stands "
                    "between them. Name it, as in `head_activation: relu`. If the head is a projection for "
                    "self-supervised training, leave it out with `headless: true`."
                )
            steps[gaps[0]] = ACTIVATIONS[activation]()
    head = nn.Sequential(*steps)
    kinds = ", ".join(type(step).__name__ for step in steps if not isinstance(step, nn.Identity))
    warnings.warn(f"the checkpoint's head, '{name}', is rebuilt as: {kinds}.", stacklevel=2)
    return head
