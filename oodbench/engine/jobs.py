"""A process's share of a run. Jobs go in rounds, and each round's work is in the cache before the next begins."""

import sys
from dataclasses import dataclass
from typing import Any

# A round is the number of passes before a step, and the step.
Round = tuple[int, int]
TRAIN, EXTRACT = 0, 1
SCORING: Round = sys.maxsize, 0


@dataclass
class Job:
    """It does one in `count` parts of its own round, whatever earlier rounds left undone, and nothing of later ones."""

    round: Round = SCORING
    index: int = 0
    count: int = 1
    shared: bool = False  # whether it is a worker's
    dealt: int = -1

    def takes(self, round: Round) -> bool:
        """Whether the next piece of a round's work is this job's. All jobs meet the pieces in one order."""
        self.dealt += round == self.round
        return bool(self.share(round, self.dealt))

    def share(self, round: Round, numbers: Any) -> Any:
        """Which of these numbered pieces are this job's."""
        return (round < self.round) | ((round == self.round) & (numbers % self.count == self.index))
