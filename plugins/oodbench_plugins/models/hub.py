"""The local copies of the Hugging Face hub's models."""

from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

from oodbench import MissingError


def hub_folder(repository: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / repo_folder_name(repo_id=repository, repo_type="model")


def not_downloaded(name: str, path: Path, error: Exception, other_way: str) -> MissingError:
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    remedy = f"The download failed ({reason}). Check the name and the connection, or {other_way}."
    return MissingError(f"The weights of {name}", path, remedy)
