"""What the models that learn from labelled images share."""

from oodbench import DataError, Outputs, Task


def class_count(task: Task) -> int:
    if len(task.classes) < 2:
        raise DataError(f"A classifier needs two or more ID classes, and the data has {len(task.classes)}. Label it.")
    return len(task.classes)


def require_labels(train: Outputs) -> None:
    if unlabelled := int((train.load("labels") < 0).sum()):
        raise DataError(
            f"{unlabelled:,} of the {len(train):,} samples of id.train have no label. Label or remove them."
        )
