"""From a text's tokens to its embedding, as the files of sentence-transformers describe it."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from oodbench import DataError, UserError, load_weights, read_checkpoint
from oodbench_plugins.models.transformers_files import Files

# The names in older files, in the order in which several modes are joined.
MODES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


def pool(mode: str, tokens: Tensor, mask: Tensor) -> Tensor:
    """N×tokens×C to N×C. The mask is 0 on the padding, which is on the right."""
    weights = mask[..., None].to(tokens.dtype)
    match mode:
        case "cls":
            return tokens[:, 0]
        case "lasttoken":
            return tokens[torch.arange(len(tokens)), mask.sum(1) - 1]
        case "max":
            return tokens.masked_fill(weights == 0, -torch.inf).amax(1)
        case "mean_sqrt_len_tokens":
            return (tokens * weights).sum(1) / weights.sum(1).sqrt()
        case "weightedmean":  # by position
            weights = weights.cumsum(1) * weights
    return (tokens * (weights / weights.sum(1, keepdim=True))).sum(1)


class Pooling(nn.Module):
    def __init__(self, modes: Sequence[str], after: Sequence[nn.Module]) -> None:
        super().__init__()
        self.modes, self.after = modes, nn.Sequential(*after)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        embedding: Tensor = self.after(torch.cat([pool(mode, tokens, mask) for mode in self.modes], dim=1))
        return embedding


class UnitLength(nn.Module):
    def forward(self, embedding: Tensor) -> Tensor:
        return nn.functional.normalize(embedding, dim=1)


def read_pooling(files: Files) -> tuple[Pooling, dict[str, Any]]:
    """The pooling, and the settings for reading text. A model without such files gets the mean of its tokens."""
    if not files.find("modules.json"):
        return Pooling(["mean"], []), {}
    modes, after = ["mean"], list[nn.Module]()
    settings = {"prompt": _default_prompt(files)}
    for step in _json(files, "modules.json"):
        kind, folder = step["type"].rpartition(".")[2], step["path"]
        if kind == "Transformer" and not folder:
            settings |= _json(files, "sentence_bert_config.json") if files.find("sentence_bert_config.json") else {}
        elif kind == "Pooling":
            modes = _modes(config := _json(files, f"{folder}/config.json"))
            if not set(modes) <= set(MODES.values()) or (settings["prompt"] and not config.get("include_prompt", True)):
                raise UserError(f"{files.source} pools its tokens in an unknown way: {config}. Pass its features.")
        elif kind == "Dense":
            after += _dense(files, folder)
        elif kind == "Normalize":
            after.append(UnitLength())
        else:
            raise UserError(f"{files.source} has a step '{step['type']}', which oodbench lacks. Pass its features.")
    return Pooling(modes, after), settings


def _modes(config: dict[str, Any]) -> list[str]:
    named = config.get("pooling_mode") or [new for old, new in MODES.items() if config.get(f"pooling_mode_{old}")]
    return [named] if isinstance(named, str) else list(named) or ["mean"]


def _default_prompt(files: Files) -> str:
    name = "config_sentence_transformers.json"
    config = _json(files, name) if files.find(name) else {}
    return str(config.get("prompts", {}).get(config.get("default_prompt_name"), ""))


def _dense(files: Files, folder: str) -> list[nn.Module]:
    config = _json(files, f"{folder}/config.json")
    path = files.find(f"{folder}/model.safetensors") or files.find(f"{folder}/pytorch_model.bin")
    activation = getattr(nn, config["activation_function"].rpartition(".")[2], None)
    if path is None or activation is None:
        raise UserError(
            f"The step {folder} of {files.source} lacks its weights, or has an activation that torch lacks."
        )
    linear = nn.Linear(config["in_features"], config["out_features"], config["bias"])
    load_weights(linear, read_checkpoint(path), path)
    return [linear, activation()]


def _json(files: Files, name: str) -> Any:
    if (path := files.find(name)) is None:
        raise DataError(f"{files.source} lacks {name}, which its modules.json names. Copy or download it again.")
    return json.loads(path.read_bytes())
