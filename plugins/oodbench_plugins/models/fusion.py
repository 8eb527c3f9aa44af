"""A quicker copy of a convolutional network, for inference on a CPU.

Each convolution takes in the batch normalisation, residual sum and ReLU after it, so that a map is written once and
not four times, and its weights are packed for oneDNN once and not on every call.
"""

import copy
import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

# Tracing and checking cost about as much as fusion saves on this many pixels.
WORTH_PIXELS = 64 * 224 * 224


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, relu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.conv, self.relu, self.dtype = conv, relu, dtype
        self.packed: dict[torch.Size, Tensor] = {}

    def forward(self, maps: Tensor, residual: Tensor | None = None) -> Tensor:
        conv, kernels = self.conv, torch.ops.mkldnn
        maps = maps.to(self.dtype, memory_format=torch.channels_last)
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if maps.shape not in self.packed:
            weight = conv.weight.to(self.dtype, memory_format=torch.channels_last)
            self.packed = {maps.shape: kernels._reorder_convolution_weight(weight, *geometry, maps.shape)}
        operands = maps, self.packed[maps.shape], None if conv.bias is None else conv.bias.to(self.dtype), *geometry
        activation: Any = "relu" if self.relu else None
        if residual is None:
            result: Tensor = kernels._convolution_pointwise(*operands, activation or "none", [], "")
        else:
            total = residual.to(self.dtype, memory_format=torch.channels_last)
            result = kernels._convolution_pointwise_.binary(total, *operands, "add", None, activation, [], "")
        return result


def worth_fusing(network: nn.Module, shape: Sequence[int], count: int) -> bool:
    normalised = any(type(module) is nn.BatchNorm2d for module in network.modules())
    return normalised and next(network.parameters()).is_cpu and count * shape[1] * shape[2] >= WORTH_PIXELS


def fused(network: nn.Module, shape: Sequence[int], keep: Collection[str] = ()) -> nn.Module:
    """The fused copy, with the modules in `keep` as they were; or `network` itself, if no copy gives its outputs."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
    trial = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))
    try:
        traced = _rewritten(fx.symbolic_trace(copy.deepcopy(network)), keep, dtype)
        expected, found = network(trial.clone()).float(), traced(trial.clone()).float()
    except Exception:  # control flow that cannot be traced, or a torch without these kernels
        return network
    tolerance = (1e-4 if dtype == torch.float32 else 1e-1) * float(expected.abs().max())
    return traced if torch.allclose(found, expected, rtol=0, atol=tolerance) else network


def _rewritten(traced: fx.GraphModule, keep: Collection[str], dtype: torch.dtype) -> fx.GraphModule:
    graph = traced.graph

    def module(node: fx.Node | None) -> Any:
        return traced.get_submodule(str(node.target)) if node and node.op == "call_module" else None

    def following(node: fx.Node) -> fx.Node | None:
        return next(iter(node.users)) if len(node.users) == 1 else None

    for node in list(graph.nodes):
        if type(module(node)) in (nn.Identity, nn.Dropout):
            node.replace_all_uses_with(node.all_input_nodes[0])
            graph.erase_node(node)
    for first in [node for node in graph.nodes if type(module(node)) is nn.Conv2d and node.target not in keep]:
        conv, chain, residual = module(first), [first], None
        if conv.padding_mode != "zeros" or isinstance(conv.padding, str):
            continue
        if (after := following(first)) and type(module(after)) is nn.BatchNorm2d:
            conv = fuse_conv_bn_eval(conv, module(after))
            chain.append(after)
        if (after := following(chain[-1])) and (residual := _spare_addend(after, chain)):
            chain.append(after)
        after = following(chain[-1])
        relu = after is not None and (type(module(after)) is nn.ReLU or after.target is nn.functional.relu)
        chain += [after] if after and relu else []
        traced.add_submodule(name := f"fused_{first.name}", FusedConv(conv, relu, dtype))
        with graph.inserting_after(chain[-1]):
            chain[-1].replace_all_uses_with(graph.call_module(name, (first.args[0], residual)))
        for node in reversed(chain):
            graph.erase_node(node)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced.requires_grad_(False)


def _spare_addend(node: fx.Node, chain: list[fx.Node]) -> fx.Node | None:
    """The other term of a sum, if nothing reads it afterwards, so that the sum can be written over it."""
    others = [term for term in node.all_input_nodes if term is not chain[-1]]
    if node.target not in (operator.add, operator.iadd) or len(others) != 1:
        return None
    spare = others[0].op == "call_module" and others[0] is not chain[0].args[0]
    return others[0] if spare and all(user <= node for user in others[0].users) else None
