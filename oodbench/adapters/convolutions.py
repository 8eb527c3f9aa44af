"""Each convolution of a traced network takes in the batch normalisation, residual sum and activation after it.

A map is then written once and not four times, and the weights are packed for oneDNN once and not on every call.
"""

import copy
import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

# oneDNN's name and arguments for each.
Activation = tuple[str, list[float]]
RELU: Activation = "relu", []
ACTIVATIONS: dict[Any, Activation] = {
    nn.ReLU: RELU,
    functional.relu: RELU,
    nn.ReLU6: ("hardtanh", [0.0, 6.0]),
    nn.SiLU: ("swish", []),
    nn.Hardswish: ("hardswish", []),
}
SHAPE_CHECKS = torch._assert, operator.eq, getattr


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, activation: Activation | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.conv, self.activation, self.dtype = conv, activation, dtype
        self.packed: dict[torch.Size, Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"packed": {}}  # oneDNN's tensors cannot be copied

    def forward(self, maps: Tensor, residual: Tensor | None = None) -> Tensor:
        conv, kernels = self.conv, torch.ops.mkldnn
        maps = maps.to(self.dtype, memory_format=torch.channels_last)
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if maps.shape not in self.packed:
            weight = conv.weight.to(self.dtype, memory_format=torch.channels_last)
            self.packed = {maps.shape: kernels._reorder_convolution_weight(weight, *geometry, maps.shape)}
        operands = maps, self.packed[maps.shape], None if conv.bias is None else conv.bias.to(self.dtype), *geometry
        if residual is None:
            result: Tensor = kernels._convolution_pointwise(*operands, *(self.activation or ("none", [])), "")
        else:
            total = residual.to(self.dtype, memory_format=torch.channels_last)
            activation = self.activation or (None, [])
            result = kernels._convolution_pointwise_.binary(total, *operands, "add", None, *activation, "")
        return result


def is_hooked(module: nn.Module) -> bool:
    """A hook may act on real inputs alone, so no trial would show that it was lost."""
    return bool(module._forward_hooks or module._forward_pre_hooks)


def rewritten(traced: fx.GraphModule, keep: Collection[str], dtype: torch.dtype) -> fx.GraphModule:
    free = {name: part for name, part in traced.named_modules() if name not in keep and not is_hooked(part)}
    # What each node calls. A module that has to stay as it is counts as nothing known.
    called: dict[fx.Node | None, Any] = {
        node: free.get(node.target) if node.op == "call_module" else node.target for node in traced.graph.nodes
    }
    for node in reversed(traced.graph.nodes):
        if type(called[node]) is nn.Identity:
            node.replace_all_uses_with(node.all_input_nodes[0])
        # Checks of a map's shape would count as further readers of it.
        if not node.users and (type(called[node]) is nn.Identity or called[node] in SHAPE_CHECKS):
            traced.graph.erase_node(node)
    for node, conv in called.items():
        if node and type(conv) is nn.Conv2d and conv.padding_mode == "zeros" and not isinstance(conv.padding, str):
            _fuse(traced, node, called, dtype)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced.requires_grad_(False)


def _fuse(traced: fx.GraphModule, first: fx.Node, called: dict[fx.Node | None, Any], dtype: torch.dtype) -> None:
    conv, chain, residual = copy.deepcopy(called[first]), [first], None

    def following() -> fx.Node | None:
        return next(iter(chain[-1].users)) if len(chain[-1].users) == 1 else None

    if (after := following()) and (statistics := _normalisation(traced, after, called.get(after))):
        conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
        chain.append(after)
    if (after := following()) and (residual := _spare_addend(after, chain)):
        chain.append(after)
    callee = called.get(after := following())
    activation = ACTIVATIONS.get(type(callee) if isinstance(callee, nn.Module) else callee)
    if after and activation and (residual is None or activation is RELU):  # after a sum, the kernel has no other
        chain.append(after)
    else:
        activation = None
    traced.add_submodule(name := f"fused_{first.name}", FusedConv(conv, activation, dtype))
    with traced.graph.inserting_after(chain[-1]):
        chain[-1].replace_all_uses_with(traced.graph.call_module(name, (first.args[0], residual)))
    for node in reversed(chain):
        traced.graph.erase_node(node)


def _normalisation(traced: fx.GraphModule, node: fx.Node, callee: Any) -> tuple[Any, ...] | None:
    """The mean, variance, epsilon, weight and bias, if the node normalises by stored statistics."""
    if type(callee) is nn.BatchNorm2d:
        given = vars(callee) | callee._parameters | callee._buffers
    elif callee is functional.batch_norm and (named := node.normalized_arguments(traced, None, None, True)):
        given = {
            name: operator.attrgetter(str(value.target))(traced) if getattr(value, "op", None) == "get_attr" else value
            for name, value in named.kwargs.items()
        }
    else:
        return None
    stored = isinstance(given["running_mean"], Tensor) and not given["training"]
    return tuple(given[name] for name in ("running_mean", "running_var", "eps", "weight", "bias")) if stored else None


def _spare_addend(node: fx.Node, chain: list[fx.Node]) -> fx.Node | None:
    """The other term of a sum, if nothing reads it afterwards, so that the sum can be written over it."""
    others = [term for term in node.all_input_nodes if term is not chain[-1]]
    if node.target not in (operator.add, operator.iadd) or len(others) != 1:
        return None
    spare = others[0].op == "call_module" and others[0] is not chain[0].args[0]
    return others[0] if spare and all(user <= node for user in others[0].users) else None
