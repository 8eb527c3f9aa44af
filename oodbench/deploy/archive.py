"""A detector's file: a zip archive of a JSON header that anyone can read, and safetensors."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from safetensors import SafetensorError

from oodbench.cache import serialization
from oodbench.deploy import conformal
from oodbench.deploy.codec import Codec
from oodbench.deploy.integrity import InputFormat, Signature
from oodbench.engine.evaluation import Evaluation
from oodbench.engine.provenance import versions
from oodbench.errors import DataError
from oodbench.results.versioned import read_document

KIND, VERSION = "detector", 1
HEADER, STATE = "detector.json", "state.safetensors"


def write(path: Path, keep: float, evaluation: Evaluation) -> None:
    entry, outputs, method, spec = evaluation.entry, evaluation.outputs, evaluation.fit(), evaluation.plan.spec
    model, calibration, dataset = (
        outputs.model,
        np.sort(entry.scores["id.calibration"]),
        spec.sets["id.calibration"].dataset,
    )
    threshold, form = conformal.threshold(calibration, keep), InputFormat.of(model.lineage[0].task)
    header = {
        "format": f"oodbench-{KIND}",
        "version": VERSION,
        "benchmark": spec.name,
        **{name: getattr(entry, name) for name in ("model", "postprocessor", "params", "seed")},
        "precision": model.hardware.precision,
        "preprocessing": model.stages[0].extra_repr() if form.pixels and model.stages else None,
        "keep": keep,
        "threshold": threshold,
        "kept_of_test": 100 * float(np.mean(entry.scores["id.test"] >= threshold)),
        "versions": versions(),
    }
    content = {
        "calibration": torch.from_numpy(calibration),
        "seal": vars(Signature.of(model, method, form.made_up_samples())),
        "form": vars(form),
        "names": dict(enumerate(map(str, outputs.class_names or ()))) | {at: n for n, at in outputs.columns.items()},
        "model": model.plugin.fresh(),
        "trained": [part.module.state_dict() if part.trains else None for part in model.lineage],
        "postprocessor": method,
        "dataset": dataset.fresh() if dataset.file_suffixes else None,
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(HEADER, json.dumps(header, indent=1))
        archive.writestr(STATE, serialization.dumps(content, Codec(spec.registry, path.parent).encode))


@contextmanager
def read(path: Path, codec: Codec, device: torch.device) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The header and the content. What proves to be missing from them inside the block is reported as damage."""
    if not path.is_file():
        raise DataError(f"There is no detector at {path}. Make one with `oodbench export`.")
    try:
        with zipfile.ZipFile(path) as archive:
            if not {HEADER, STATE} <= set(archive.namelist()):
                raise zipfile.BadZipFile("its parts are missing")
            with read_document(cast(Path, zipfile.Path(archive, HEADER)), KIND, VERSION) as header:
                yield header, serialization.loads(archive.read(STATE), device, codec.decode)
    except (zipfile.BadZipFile, SafetensorError, EOFError, NotImplementedError) as error:
        raise DataError(f"{path} is not a detector, or is damaged ({error}). Copy or export it again.") from error
