"""The model of the stored detectors. It counts as trained, so its weights come from their files."""

from oodbench import hookimpl
from oodbench.testing.fixtures import Tiny


class Stored(Tiny):
    def train(self, stages, training):
        pass


@hookimpl
def oodbench_models():
    return {"stored": Stored}
