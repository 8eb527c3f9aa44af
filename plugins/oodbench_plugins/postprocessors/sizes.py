"""How much ID data there is, for defaults and grids that were published for far more."""

from oodbench import Outputs

PUBLISHED_SAMPLES = 20_000  # published grids were made for CIFAR's 50,000 samples and for more


def class_size(outputs: Outputs) -> int:
    """The number of samples in the median class. Unlabelled samples count as one class."""
    if "labels" not in outputs:
        return len(outputs)
    return int(outputs.load("labels").unique(return_counts=True)[1].median())
