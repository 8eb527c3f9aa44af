"""ODIN: confidence after a small step that raises it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Network, Postprocessor, Probe
from oodbench_plugins.postprocessors.probing import gradient, largest, require
from oodbench_plugins.postprocessors.softmax import log_odds


class ODIN(Postprocessor):
    """The largest softmax probability at a temperature, after a signed gradient step on the input."""

    paper = "Liang et al. 2018"
    grid = {"temperature": [1, 10, 100, 1000], "epsilon": [0.0014, 0.0028]}
    needs = ("logits", "inputs")

    temperature: Annotated[float, Field(gt=0)] = 1000
    epsilon: Annotated[float, Field(ge=0)] = 0.0014  # for pixels, on their scale of 0 to 1
    perturb: Literal["inputs", "features"] = "inputs"

    def probes(self) -> Sequence[Probe]:
        return [Step(**self.params)]

    def score(self, batch: Batch) -> Tensor:
        return batch.stepped_confidence


class IODIN(ODIN):
    """`odin` with a step on the one input element that has the largest gradient."""

    paper = "Regmi 2024"

    def probes(self) -> Sequence[Probe]:
        return [Step(**self.params, one_element=True)]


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
        def confidence(inputs: Tensor) -> Tensor:
            return log_odds(network(batch, **{self.perturb: inputs}).logits.double() / self.temperature)

        inputs = network.inputs(batch, self.perturb)
        # This is a positive multiple of the gradient of log p, and does not vanish as p nears 1.
        slope = gradient(confidence, inputs)
        step = self.epsilon * slope.sign() / (network.input_std if self.perturb == "inputs" else 1)
        if self.one_element:
            step *= largest(slope.abs(), batch, share=0)
        return {"stepped_confidence": confidence(inputs + step)}
