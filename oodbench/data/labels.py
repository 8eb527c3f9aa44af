"""Labels in the forms that people store them: names, numbers, and rows with a value for each class."""

import os
from typing import Any

import numpy as np

from oodbench.errors import DataError

ROUNDING = 0.01  # of a row's sum, which half precision allows


def one_per_sample(labels: Any) -> tuple[list[Any] | None, dict[str, Any]]:
    """Each sample's class, if it has a single one, and the extras that keep what else the labels say."""
    if labels is None:
        return None, {}
    values = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if not values or not np.ndim(values[0]):
        return values, _negative(values)
    try:
        rows = np.array(values).reshape(len(values), -1)
    except ValueError as error:
        raise DataError("The rows of labels differ in length. Give each a 0 or 1 for every class.") from error
    if rows.shape[1] == 1:
        return one_per_sample(rows.ravel())
    if rows.dtype.kind not in "biuf" or (np.abs(rows) > 1).any():
        raise DataError("Labels must be one class name or number per sample, or a row with a 0 or 1 for every class.")
    rows = rows.astype(np.float32)
    one_above_half = (rows > 0.5).sum(1) == 1
    one_peak = (rows == rows.max(1, keepdims=True)).sum(1) == 1
    if (one_above_half | (one_peak & (np.abs(rows.sum(1) - 1) < ROUNDING))).all():
        return np.nan_to_num(rows).argmax(1).tolist(), {}
    return None, {"label_rows": rows}


def _negative(values: list[Any]) -> dict[str, Any]:
    """A negative label marks an outlier, where a blank one only says that the class is not known."""
    try:
        marks = {value for value in set(values) if not isinstance(value, str | bytes | None) and value < 0}
    except TypeError as error:
        raise DataError("Some labels are rows of values, and others are not. Give them all in one form.") from error
    return {"negative_label": np.array([value in marks for value in values])} if marks else {}


def class_name(value: Any) -> str:
    """Empty for a sample of no class."""
    if value is None or isinstance(value, str | bytes):
        return os.fsdecode(value or "")
    if not float(value).is_integer():
        raise DataError(f"The label {value} is neither a class name nor a whole number.")
    return str(int(value)) if value >= 0 else ""
