"""Text classifiers and encoders of the transformers library."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from oodbench import Batch, NetworkStage, UserError
from oodbench_plugins.models.sentence_pooling import Pooling, pool, read_pooling
from oodbench_plugins.models.transformers_files import Files, classes_of

SHORT, LONG = "A text.", "A longer text, beside which the short one needs some padding."
NO_LIMIT = 10**9  # a tokenizer that knows no limit gives a larger one


class Tokenizer:
    """One text at a time, with no padding, so that its tokens do not depend on any other."""

    def __init__(self, own: Any, max_length: int | None, prompt: str = "", lower_case: bool = False) -> None:
        self.own, self.max_length, self.prompt, self.lower_case = own, max_length, prompt, lower_case
        # Types of tokens are passed on only where they differ from the model's default.
        self.typed = any(own(SHORT).get("token_type_ids", ()))

    def __call__(self, text: str) -> dict[str, Tensor]:
        text = self.prompt + text
        cut = {"truncation": True, "max_length": self.max_length} if self.max_length else {}
        tokens = self.own(text.lower() if self.lower_case else text, **cut)
        ids = tokens["input_ids"] or [self.own.eos_token_id or 0]  # some add nothing to an empty text
        types = {"token_type_ids": torch.tensor(tokens["token_type_ids"])} if self.typed else {}
        return {"inputs": torch.tensor(ids), "attention_mask": torch.ones(len(ids), dtype=torch.long), **types}

    def __keyed__(self) -> Any:
        """Its rules, without the place that it was read from or what its last call left on it."""
        if hasattr(self.own, "backend_tokenizer"):
            rules = json.loads(self.own.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
        else:
            rules = self.own.get_vocab() | {"merges": list(getattr(self.own, "bpe_ranks", ()))}
        options = self.own.init_kwargs.items()
        switches = {name: value for name, value in options if isinstance(value, bool) and "local" not in name}
        described = json.dumps([rules, switches, self.own.truncation_side], sort_keys=True)
        return type(self.own), described, self.max_length, self.prompt, self.lower_case


class TextNetwork(nn.Module):
    """Returns a classifier's logits or, with a pooling, an encoder's embedding.

    Probes see each block as one token, the mean of the text's own, so that padding never reaches them.
    """

    def __init__(self, model: Any, pooling: Pooling | None) -> None:
        super().__init__()
        self.model, self.pooling = model, pooling
        self.blocks = nn.ModuleList(nn.Identity() for _ in range(getattr(model.config, "num_hidden_layers", 0)))
        # A decoder's head scores every token, and the last one counts.
        self.by_last_token = pooling is None and isinstance(getattr(model, "score", None), nn.Linear)

    def forward(self, ids: Tensor, attention_mask: Tensor, **more: Tensor) -> Any:
        model = self.model.base_model if self.by_last_token else self.model
        outputs = model(
            input_ids=ids, attention_mask=attention_mask, output_hidden_states=True, return_dict=True, **more
        )
        states = outputs.get("hidden_states") or outputs.get("encoder_hidden_states") or ()
        for block, tokens in zip(self.blocks, states[1:], strict=False):
            if tokens.shape[:2] == ids.shape:
                block(pool("mean", tokens, attention_mask)[:, None])
        if self.pooling:
            return self.pooling(outputs.last_hidden_state, attention_mask)
        if not self.by_last_token:
            return outputs.logits
        counted = attention_mask if (pad := self.model.config.pad_token_id) is None else attention_mask * (ids != pad)
        last = counted.cumsum(1).argmax(1)
        return self.model.score(outputs.last_hidden_state[torch.arange(len(ids)), last])


class TextStage(NetworkStage):
    """A first stage that reads texts. A batch is padded on the right, to its longest text."""

    def __init__(self, network: TextNetwork, tokenizer: Tokenizer, pad: int) -> None:
        super().__init__()
        self.tokenizer, self.pad, self.one_by_one = tokenizer, pad, False
        self.wrap(network, self.collate([tokenizer(SHORT)]), classifies=network.pooling is None, layers=())
        self.one_by_one = not self._ignores_padding()
        if not self.one_by_one:
            self.blocks = [f"blocks.{number}" for number in self._blocks_that_run(network)]

    def prepare(self, sample: str, rng: np.random.Generator | None) -> dict[str, Tensor]:
        if not isinstance(sample, str):
            raise UserError(f"A text model reads text, and a data set holds {type(sample).__name__}s.")
        return self.tokenizer(sample)

    def collate(self, prepared: list[dict[str, Tensor]]) -> Mapping[str, Tensor]:
        return {
            name: pad_sequence([text[name] for text in prepared], True, self.pad if name == "inputs" else 0)
            for name in prepared[0]
        }

    def normalize(self, prepared: Tensor) -> Tensor:
        return prepared

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if not self.one_by_one:
            return super().forward(batch)
        rows = []
        for row, length in enumerate(batch.attention_mask.sum(1).tolist()):
            rows.append(
                super().forward(Batch({name: batch[name][row : row + 1, :length] for name in self.input_names}))
            )
        return {name: torch.cat([each[name] for each in rows]) for name in rows[0]}

    def _run(self, *texts: str) -> dict[str, Tensor]:
        with torch.no_grad():
            return self.forward(Batch(self.collate([self.tokenizer(text) for text in texts])))

    def _ignores_padding(self) -> bool:
        """Some networks take no mask, mix neighbouring tokens, or want their padding on the left."""
        alone, padded = self._run(SHORT), self._run(SHORT, LONG)
        return all((padded[name][:1] - own).abs().max() <= 1e-4 * own.abs().max() for name, own in alone.items())

    def _blocks_that_run(self, network: TextNetwork) -> list[int]:
        ran = list[nn.Module]()
        hooks = [block.register_forward_pre_hook(lambda block, _: ran.append(block)) for block in network.blocks]
        self._run(LONG)
        for hook in hooks:
            hook.remove()
        return [number for number, block in enumerate(network.blocks) if block in ran]


@dataclass(frozen=True)
class TextModel:
    tokenizer: Any
    model: Any
    pooling: Pooling | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # those of sentence-transformers

    def stage(self, max_length: int | None) -> TextStage:
        room = _positions(self.model)
        if max_length and not self.tokenizer.num_special_tokens_to_add() < max_length <= room:
            raise UserError(f"max_length: {max_length} leaves no room for text, or is more than the model can read.")
        limit = max_length or min(room, self.settings.get("max_seq_length") or self.tokenizer.model_max_length)
        prompt, lower_case = self.settings.get("prompt", ""), self.settings.get("do_lower_case", False)
        tokenizer = Tokenizer(self.tokenizer, limit if limit < NO_LIMIT else None, prompt, lower_case)
        pads = getattr(self.model.config, "pad_token_id", None), self.tokenizer.pad_token_id, 0
        stage = TextStage(
            TextNetwork(self.model, self.pooling), tokenizer, next(pad for pad in pads if pad is not None)
        )
        stage.classes = None if self.pooling else classes_of(self.model.config)
        return stage


def read_text_model(files: Files) -> TextModel:
    library = files.library
    config = files.load(library.AutoConfig)
    if hasattr(config, "image_size") or hasattr(config, "vision_config"):
        raise UserError(f"{files.source} reads images, and the data holds text. Name a text model.")
    tokenizer = files.load(library.AutoTokenizer)
    # Without its files, transformers makes a tokenizer that knows no word.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise FileNotFoundError("The tokenizer's vocabulary is not there.")
    if any("ForSequenceClassification" in name for name in config.architectures or ()):
        model, unused = files.model(library.AutoModelForSequenceClassification, config)
        if unused := [name for name in unused if ".pooler." not in name]:
            warnings.warn(f"the model has no place for these saved tensors: {', '.join(unused[:12])}.", stacklevel=2)
        return TextModel(tokenizer, model)
    model, _ = files.model(library.AutoModel, config, optional=("pooler.", "decoder."))
    if hasattr(model, "pooler"):
        model.pooler = None
    return TextModel(tokenizer, model.get_encoder() if hasattr(model, "decoder") else model, *read_pooling(files))


def _positions(model: Any) -> int:
    """The most tokens that the model has positions for. RoBERTa's start after its padding index."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, nn.Embedding) and table.padding_idx is not None:
        return table.num_embeddings - table.padding_idx - 1
    count = getattr(model.config, "max_position_embeddings", None) or 0
    return count if count > 0 else NO_LIMIT
