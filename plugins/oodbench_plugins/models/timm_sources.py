"""What a name means to timm: an entry of its own list, a repository on the Hugging Face hub, or a folder."""

from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache
from timm.models import PretrainedCfg, get_pretrained_cfg
from timm.models._hub import load_model_config_from_hf, load_model_config_from_path

from oodbench import DataError, MissingError, UserError, watch
from oodbench_plugins.models.hub import hub_folder, not_downloaded

WEIGHTS = "model.safetensors"
PLACES = ("file", "source", "hf_hub_id", "hf_hub_filename")


@dataclass(frozen=True)
class Source:
    name: str  # as create_model takes it
    config: Any
    folder: Path  # where its files are kept
    overlay: dict[str, Any] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.config.to_dict().items() if name not in PLACES}

    @property
    def classes(self) -> tuple[str, ...]:
        names = self.config.label_names or ()
        if isinstance(names, dict):  # by the column's number, as text
            return tuple(str(names.get(str(column), column)) for column in range(self.config.num_classes))
        return tuple(map(str, names))

    def projects(self, outputs: int) -> bool:
        """timm keeps a contrastive encoder's projection in the place of a classifier, and calls its width classes.

        In its own list, the widths of embeddings are multiples of 64, and no number of classes is.
        """
        listed = _listed(f"{self.config.architecture}.{self.config.tag or ''}") or _listed(self.config.architecture)
        return bool(listed) and outputs == listed.num_classes and outputs % 64 == 0 and not self.classes


def as_folder(name: str | Path) -> str | Path:
    """As a Path, a folder starts at the spec's own, is watched, and is found again by an exported detector."""
    return Path(name.removeprefix("local-dir:")) if isinstance(name, str) and name.startswith("local-dir:") else name


def find_source(name: str | Path) -> Source:
    if isinstance(name, Path):
        return _in_folder(name, name)
    if name.startswith(("hf-hub:", "hf_hub:")):
        return _on_hub(name.partition(":")[2])
    if (config := _listed(name)) is None:
        if "/" in name:
            raise UserError(f"timm has no model '{name}'. Write hf-hub:{name} or, for a folder, local-dir:{name}.")
        names = timm.list_pretrained() if "." in name else timm.list_models()
        nearest = get_close_matches(name.lower(), names, n=1)
        step = f"Did you mean '{nearest[0]}'?" if nearest else "timm.list_pretrained() gives the names."
        raise UserError(f"timm has no model '{name}'. {step}")
    # Left to itself, timm asks the hub even for a file that it has.
    cached = config.hf_hub_id and try_to_load_from_cache(config.hf_hub_id, WEIGHTS)
    overlay = {"file": cached, "custom_load": False} if isinstance(cached, str) else None
    return Source(name, config, hub_folder(config.hf_hub_id or name), overlay)


def _listed(name: str) -> Any:
    try:
        return get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        return None


def _in_folder(folder: Path, watched: Path) -> Source:
    watch(watched)
    if not (folder / "config.json").is_file():
        raise MissingError("The model's config.json", folder, "Write it with timm's save_for_hf, or correct the path.")
    return Source(f"local-dir:{folder}", _config(load_model_config_from_path, str(folder)), watched)


def _on_hub(address: str) -> Source:
    repository, _, revision = address.partition("@")
    try:
        folder = hub_folder(repository)
        cached = [
            try_to_load_from_cache(repository, file, revision=revision or None) for file in (WEIGHTS, "config.json")
        ]
    except ValueError as error:
        raise UserError(f"'{repository}' is no name on the Hugging Face hub, as OWNER/NAME is.") from error
    if all(isinstance(file, str) for file in cached):
        return _in_folder(Path(str(cached[0])).parent, folder)
    try:
        return Source(f"hf-hub:{address}", _config(load_model_config_from_hf, address), folder)
    except OSError as error:
        raise not_downloaded(address, folder, error, "log in with `hf auth login` if it is gated") from error


def _config(load: Any, place: str) -> Any:
    try:
        settings, architecture, _ = load(place)
    except (KeyError, ValueError) as error:
        raise DataError(f"The config.json of {place} is not timm's ({error!r}). Try `model: transformers`.") from error
    if not timm.is_model(architecture):
        raise UserError(f"{place} needs the architecture '{architecture}', which this release of timm does not have.")
    known = {field.name for field in fields(PretrainedCfg)}
    return PretrainedCfg(
        **{name: value for name, value in settings.items() if name in known} | {"architecture": architecture}
    )
