"""Finding a network's weights in a checkpoint. Each of its tensors must be there, and what is left over is named."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from oodbench.adapters.tensor_files import read_tensor_file
from oodbench.errors import DataError

USUAL_KEYS = ("state_dict", "model", "model_state_dict")
# Left at any depth by DataParallel, AveragedModel, torch.compile, sharding and activation checkpointing.
WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
COUNTERS = ("num_batches_tracked", "n_averaged")  # no output depends on these


def read_checkpoint(
    path: Path, key: str | None = None, network: nn.Module | None = None, prefer: Sequence[str] = ("state_dict_ema",)
) -> dict[str, Tensor]:
    """The weights in a torch or safetensors file; with a `network`, those meant for it, under its own names.

    `key` picks one of several networks, by its key or prefix. Otherwise the keys in `prefer` go before the usual ones.
    """
    content, steps = read_tensor_file(path), key.strip(".").split(".") if key else []
    if not _holds_weights(content):
        raise DataError(
            f"{path} holds no state dict. Python objects, such as a whole model, are not loaded because they can run "
            "code. Save the weights alone: torch.save(model.state_dict(), path)."
        )
    while parts := [name for name, part in content.items() if _holds_weights(part)]:
        if steps and steps[0] in parts:
            chosen = steps.pop(0)
        elif chosen := next((name for name in (*prefer, *USUAL_KEYS) if name in parts), ""):
            if others := [name for name in parts if name != chosen]:
                warnings.warn(
                    f"{path.name}: the weights under '{chosen}' are used, and not those under {_some(others)}. "
                    "Choose with `checkpoint_key`.",
                    stacklevel=2,
                )
        elif len(parts) == 1 and not any(map(_is_weight, content.values())):
            chosen = parts[0]
        else:
            break
        _name_unused([str(name) for name, value in content.items() if _is_weight(value)], path)
        content = content[chosen]
    weights = _flat(content)
    while shared := [each for each in ("module.", "_orig_mod.") if all(name.startswith(each) for name in weights)]:
        weights = _under(weights, shared[0])
    if steps:
        places = [
            place for name in weights for place in _prefixes(name) if place.split(".")[-len(steps) - 1 : -1] == steps
        ]
        if not places:
            raise DataError(f"checkpoint_key: {path} holds nothing under '{key}'. It has {_some(_parts(weights))}.")
        weights = _under(weights, min(places, key=len))
    return weights if network is None else _renamed(weights, _tensors_of(network), path)


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    """Fill the whole network, whatever prefix the weights have."""
    own = _tensors_of(network)
    weights = _renamed(weights, own, path)
    missing = [name for name in own if name not in weights and not name.endswith(COUNTERS)]
    spare = [name for name in weights if name not in own and not name.endswith(COUNTERS)]
    refuse_mismatch(
        path,
        missing=[_shown(name, own) for name in missing],
        unexpected=[_shown(name, weights) for name in spare if missing or _belongs_inside(name, network)],
        misshapen=[
            f"{_shown(name, weights)} in the file, {list(own[name].shape)} in the network"
            for name in own
            if name in weights and not _fits(weights[name], own[name])
        ],
    )
    _name_unused(spare, path)
    state = network.state_dict()  # it carries the versions of the layers, which some insist on
    state.update({name: weights[name] for name in own if name in weights})
    network.load_state_dict(state)


def refuse_mismatch(source: Path | str, **faults: Collection[str]) -> None:
    if found := [f"{len(names)} {kind} ({_some(list(names))})" for kind, names in faults.items() if names]:
        raise DataError(
            f"The weights in {source} do not fit the network: {'; '.join(found)}. "
            "Name the architecture that they were trained with."
        )


def _renamed(weights: Mapping[str, Tensor], own: Mapping[str, Tensor], path: Path) -> dict[str, Tensor]:
    """The tensors under the prefix that fits best, by the network's names where it has them."""
    if all(name in weights or name.endswith(COUNTERS) for name in own):
        return dict(weights)
    root = [prefix for prefix in _prefixes(next(iter(own))) if all(name.startswith(prefix) for name in own)][-1]
    spellings = {WRAPPERS.sub("", name.removeprefix(root)): name for name in own}
    matches: dict[str, dict[str, str]] = defaultdict(dict)  # for each prefix, from the network's names to the file's
    for name in weights:
        for prefix in _prefixes(name):
            if found := _look_up(name.removeprefix(prefix), spellings):
                matches[prefix][found] = name
    if not matches:
        return dict(weights)
    fit = {
        prefix: (len(pairs), sum(_fits(weights[theirs], own[ours]) for ours, theirs in pairs.items()))
        for prefix, pairs in matches.items()
    }
    best, *rivals = sorted((prefix for prefix in fit if fit[prefix] == max(fit.values())), key=len)
    pairs = matches[best]
    rivals = [
        rival
        for rival in rivals
        if not all(weights[name].equal(weights[matches[rival].get(ours, name)]) for ours, name in pairs.items())
    ]
    if rivals and fit[best][0] > len(own) / 2:
        keys = list({WRAPPERS.sub("", prefix).rstrip("."): None for prefix in (best, *rivals)})
        raise DataError(
            f"{path} holds several networks that fit equally: {_some(keys)}. "
            f"Choose one, as in `checkpoint_key: {keys[-1]}`."
        )
    renamed, taken = {ours: weights[theirs] for ours, theirs in pairs.items()}, set(pairs.values())
    unused = []
    for name in (name for name in weights if name not in taken):
        if name.startswith(best):
            renamed[root + WRAPPERS.sub("", name.removeprefix(best))] = weights[name]
        elif (found := _look_up(name, spellings)) and found not in pairs:  # a head that was kept beside its backbone
            renamed[found] = weights[name]
        elif not name.endswith(COUNTERS):
            unused.append(name)
    _name_unused(unused, path)
    return renamed


def _belongs_inside(name: str, network: nn.Module) -> bool:
    """Whether a spare tensor shows that the saved network computed something else, as a further block does.

    A loss, a second head or a buffer that the network computes for itself does not.
    """
    *_, (last, layer) = network.named_modules()
    if name in dict(network.named_buffers()) or (isinstance(layer, nn.Identity) and name.startswith(f"{last}.")):
        return False
    first, _, rest = name.partition(".")
    if not rest:
        return hasattr(network, first)
    siblings = (part for other, part in network.named_children() if _unnumbered(other) == _unnumbered(first))
    return any(isinstance(part, nn.Identity) or any(True for _ in part.parameters()) for part in siblings)


def _name_unused(names: Collection[str], path: Path) -> None:
    if names:
        warnings.warn(
            f"{path.name}: the network has no place for {len(names)} of its tensors, which are not used: "
            f"{_some(_parts(names), most=12)}.",
            stacklevel=3,
        )


def _holds_weights(value: Any) -> bool:
    if not isinstance(value, Mapping) or "param_groups" in value:  # an optimiser's state
        return False
    return any(_is_weight(item) or _holds_weights(item) for item in value.values())


def _is_weight(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 0


def _flat(content: Mapping[Any, Any]) -> dict[str, Tensor]:
    tensors = {str(name): value for name, value in content.items() if isinstance(value, Tensor)}
    for place, part in content.items():
        if _holds_weights(part):
            tensors |= {f"{place}.{name}": tensor for name, tensor in _flat(part).items()}
    return tensors


def _tensors_of(network: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in network.state_dict().items() if isinstance(value, Tensor)}


def _fits(saved: Tensor, own: Tensor) -> bool:
    return nn.parameter.is_lazy(own) or saved.shape == own.shape


def _under(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _prefixes(name: str) -> list[str]:
    return ["", *(name[: dot.end()] for dot in re.finditer(r"\.", name))]


def _look_up(name: str, spellings: Mapping[str, str]) -> str | None:
    """Before torch 0.4 a layer could be called `norm.1`, which has since become `norm1`."""
    name = WRAPPERS.sub("", name)
    return spellings.get(name) or spellings.get(re.sub(r"\.(\d\.\w+)$", r"\1", name))


def _unnumbered(name: str) -> str:
    return name.rstrip("0123456789")


def _parts(names: Collection[str]) -> list[str]:
    """The names, or if they are many, their beginnings."""
    return list(names) if len(names) <= 12 else list({".".join(name.split(".")[:2]): None for name in names})


def _shown(name: str, tensors: Mapping[str, Tensor]) -> str:
    return f"{name} {list(tensors[name].shape)}"


def _some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(f"'{name}'" for name in names[:most]) + (", ..." if len(names) > most else "")
