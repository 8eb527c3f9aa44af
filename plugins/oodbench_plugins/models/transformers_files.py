"""Loading a model of the transformers library, from a folder or from the hub."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from oodbench import DataError, MissingError, UserError, refuse_mismatch, watch
from oodbench_plugins.models.hub import hub_folder, not_downloaded
from oodbench_plugins.models.imagenet_classes import wordnet_ids

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Files:
    library: Any  # transformers, which is imported only when it is needed
    source: str
    local: bool

    def load(self, kind: Any, **options: Any) -> Any:
        return kind.from_pretrained(self.source, local_files_only=self.local, trust_remote_code=False, **options)

    def model(self, kind: Any, config: Any, optional: tuple[str, ...] = ()) -> tuple[Any, list[str]]:
        """The model, and the saved tensors that it has no place for. Its `optional` parts need not be saved."""
        options = {"config": config, "output_loading_info": True, "ignore_mismatched_sizes": True}
        model, report = self.load(kind, **options)
        if report["mismatched_keys"] and max(config.id2label) >= len(config.id2label):
            # The head has a column for each number that id2label leaves out.
            config.id2label = {n: config.id2label.get(n, f"LABEL_{n}") for n in range(max(config.id2label) + 1)}
            model, report = self.load(kind, **options)
        refuse_mismatch(
            self.source,
            missing=sorted(name for name in report["missing_keys"] if not name.startswith(optional)),
            misshapen=sorted(key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]),
        )
        return model.float().eval(), sorted(report["unexpected_keys"])

    def find(self, name: str) -> Path | None:
        """A further file of the model, if it has one."""
        if (folder := Path(self.source)).is_dir():
            return folder / name if (folder / name).is_file() else None
        if (cached := try_to_load_from_cache(self.source, name)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(self.source, name))
        except LocalEntryNotFoundError:
            warnings.warn(f"the hub did not say whether {self.source} has a {name}, so none is used.", stacklevel=2)
            return None
        except EntryNotFoundError:
            return None


def read_model(name: str | None, path: Path | None, read: Callable[[Files], Loaded], beside: str) -> Loaded:
    """`beside` says what must have been saved with the model."""

    def attempt(source: str, local: bool) -> Loaded:
        with _library() as transformers:
            try:
                return read(Files(transformers, source, local))
            except ValueError as error:
                reason = str(error).partition("\n")[0]
                raise UserError(f"transformers cannot load {source} with its {beside}: {reason}") from error

    if path:
        if not path.is_dir():
            raise MissingError("The model's folder", path, "Write it with save_pretrained, or correct the path.")
        try:
            return attempt(str(path), local=True)
        except OSError as error:
            raise DataError(f"{path} must hold a model and its {beside}. {error}") from error
    name = str(name)
    if Path(name).is_dir() or name.count("/") > 1:
        raise UserError(f"'{name}' is a folder, not a name on the Hugging Face hub. Give it as `path`.")
    try:
        loaded = attempt(name, local=True)
    except OSError:
        try:
            loaded = attempt(name, local=False)
        except OSError as error:
            raise not_downloaded(f"{name}, with its {beside}", hub_folder(name), error, "give a `path`") from error
    watch(hub_folder(name))
    return loaded


def classes_of(config: Any) -> tuple[str, ...] | None:
    """Some ImageNet-22k models left classes out of their heads, and kept the old numbers of the rest."""
    names = tuple(str(config.id2label[number]) for number in sorted(config.id2label))
    if all(name.startswith("LABEL_") for name in names):
        return None
    if len(names) >= 1000 and names[-1000].startswith("tench"):  # ImageNet's first class, in some after "background"
        return (*names[:-1000], *(wordnet_ids(1000) or ()))
    return names


@contextmanager
def _library() -> Iterator[Any]:
    """transformers, without its own reports and progress bars."""
    try:
        import transformers
    except ImportError as error:
        raise UserError("This model needs transformers. Install it: pip install 'oodbench[transformers]'.") from error
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
