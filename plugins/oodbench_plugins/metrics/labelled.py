"""The base of the metrics that belong to no OOD set."""

from oodbench import Metric, Scored


class OfLabelled(Metric):
    """A metric of the labelled samples of id.test."""

    per_set = False

    def sample_size(self, data: Scored) -> int:
        return len(data.labelled.id_scores)
