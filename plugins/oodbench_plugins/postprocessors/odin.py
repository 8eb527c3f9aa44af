"""ODIN: confidence after a small step that raises it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Network, Postprocessor, Probe, Reference, Skip
from oodbench_plugins.postprocessors.needs import waive
from oodbench_plugins.postprocessors.probing import gradient, largest, require
from oodbench_plugins.postprocessors.softmax import log_odds

Logits = Callable[[Tensor], Tensor]


class ODIN(Postprocessor):
    """The largest softmax probability at a temperature, as log-odds, after a signed gradient step on the input."""

    paper = "Liang et al. 2018"
    grid = {"temperature": [1, 10, 100, 1000], "epsilon": [0.0014, 0.0028]}
    needs = ("logits", "inputs")

    temperature: Annotated[float, Field(gt=0)] = 1000
    epsilon: Annotated[float, Field(ge=0)] = 0.0014  # for pixels, on their scale of 0 to 1
    perturb: Literal["inputs", "features"] = "inputs"

    def validate(self) -> None:
        if self.perturb == "features":
            waive(self, "inputs")

    def step(self) -> "Step":
        return Step(**self.params)

    def probes(self) -> Sequence[Probe]:
        return [self.step()]

    def fit(self, data: Reference) -> None:
        self.head = data.head if self.perturb == "features" and "head" in data else None

    def score(self, batch: Batch) -> Tensor:
        # Where the head is all that follows the features, the network need not run again.
        if self.head and "instances" not in batch:
            step = self.step()
            return step.odds(self.head(step.moved(self.head, batch.features, batch)))
        return batch.stepped_confidence


class IODIN(ODIN):
    """`odin` with a step on the one input element that has the largest gradient."""

    paper = "Regmi 2024"

    def step(self) -> "Step":
        return Step(**self.params, one_element=True)


class Step(Probe):
    """The log-odds of the prediction, after a step up their gradient."""

    temperature: float
    epsilon: float
    perturb: str
    one_element: bool = False

    def outputs(self, network: Network) -> Sequence[str]:
        require(network, "logits")
        return ["stepped_confidence"]

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        std = network.input_std
        if self.perturb == "features":
            backbone, network = _split_at_features(network)
            batch, std = backbone(batch), 1.0
        start = network.inputs(batch, self.perturb)

        def logits_under(network: Network) -> Logits:
            return lambda moved: network(batch, **{self.perturb: moved}).logits

        moved = self.moved(logits_under(network), start, batch, std)
        return {"stepped_confidence": self.odds(logits_under(network.quick)(moved))}

    def odds(self, logits: Tensor) -> Tensor:
        return log_odds(logits.double(), self.temperature)

    def moved(self, logits_of: Logits, start: Tensor, batch: Batch, std: Tensor | float = 1.0) -> Tensor:
        # This is a positive multiple of the gradient of log p, and does not vanish as p nears 1.
        slope = gradient(lambda point: self.odds(logits_of(point)), start)
        step = self.epsilon * slope.sign() / std
        if self.one_element:
            step *= largest(slope.abs(), batch, share=0)
        return start + step


def _split_at_features(network: Network) -> tuple[Network, Network]:
    """The stages that make the features of a sample or an instance, and those that make logits of them."""
    unpooled = takewhile(lambda stage: not stage.pools, network.stages)
    cut = max((place + 1 for place, stage in enumerate(unpooled) if "features" in stage.shapes), default=0)
    if not any("logits" in stage.shapes for stage in network.stages[cut:]):
        raise Skip("needs a linear head, which the model lacks")
    return Network(network.stages[:cut]), Network(network.stages[cut:])
