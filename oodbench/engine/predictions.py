"""What results keep of a model's own verdict on each sample."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench.adapters.logits import logit_form
from oodbench.contract.metric import UNLABELLED
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.scoring import predictions
from oodbench.errors import FAILURES, ends_run
from oodbench.inference.labels import BY_NAME


def predictions_by_set(outputs: ModelOutputs) -> dict[str, NDArray[np.int32]]:
    """The head's column for each sample of the scored sets that the model is run on anyway."""
    plan, found = outputs.plan, {}
    for key, view in outputs.needed(outputs.model, sampled=False) if outputs.predicts else ():
        try:
            if key in plan.scored and not view:
                found[key] = predictions(outputs.on(key))
        except FAILURES as error:
            if plan.spec.sets[key].role != "ood" or ends_run(error):  # else each entry meets it on that set
                raise
    if outputs.class_names and outputs.orders.keys() == {BY_NAME}:  # a name may stand for several columns
        firsts = np.array([outputs.columns[name] for name in outputs.class_names])
        found = {key: firsts[columns] for key, columns in found.items()}
    return {key: columns.astype(np.int32) for key, columns in found.items()}


def id_arrays(outputs: ModelOutputs, predicted: dict[str, NDArray[np.int32]]) -> dict[str, NDArray[Any]]:
    """The name of each column and, where they can be had, the targets and confidence of id.test."""
    if "id.test" not in predicted:
        return {}
    samples = outputs.plan.sets["id.test"]
    names = dict(enumerate(outputs.class_names or ())) | {column: name for name, column in outputs.columns.items()}
    width = 1 + max(*names, 0, *(int(columns.max()) for columns in predicted.values()))
    arrays: dict[str, NDArray[Any]] = {"classes": np.array([str(names.get(at, at)) for at in range(width)])}
    if outputs.columns and samples.classes_present:
        targets = np.where(samples.labels < 0, UNLABELLED, samples.labels_in(outputs.columns))
        arrays["targets"] = targets.astype(np.int32)
    if "logits" in outputs.offered:
        arrays["confidence"] = torch.cat([_confidence(batch.logits) for batch in outputs.on("id.test")]).numpy()
    return arrays


def _confidence(logits: torch.Tensor) -> torch.Tensor:
    rows = logits.cpu().double()
    return (rows if logit_form(rows) == "probabilities" else rows.softmax(-1)).amax(-1)
