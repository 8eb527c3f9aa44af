"""Models of the transformers library."""

from pathlib import Path

from pydantic import PositiveInt

from oodbench import Model, Preprocess, Stage, Task, UserError
from oodbench_plugins.models.transformers_files import read_model
from oodbench_plugins.models.transformers_text import read_text_model
from oodbench_plugins.models.transformers_vision import read_vision_model, vision_stage


class Transformers(Model):
    """A classifier or encoder of the transformers library, for images or text. An encoder gives only `features`."""

    name: str | None = None  # on the Hugging Face hub
    path: Path | None = None  # or the folder that `save_pretrained` wrote the model and its processor or tokenizer to
    preprocess: Preprocess | None = None  # for images
    max_length: PositiveInt | None = None  # the most tokens of a text that are read; by default the model's own limit

    watches_files = True

    def validate(self) -> None:
        if (self.name is None) == (self.path is None):
            raise ValueError("give either `name`, on the Hugging Face hub, or `path`, a folder")

    def build(self, task: Task) -> Stage:
        if isinstance(task.example, str):
            if self.preprocess:
                raise UserError("`preprocess` is for images, and the data holds text. Leave it out.")
            return read_model(self.name, self.path, read_text_model, "tokenizer").stage(self.max_length)
        if self.max_length:
            raise UserError("`max_length` is for text, and the data holds none. Leave it out.")
        processor, model = read_model(self.name, self.path, read_vision_model, "image processor")
        return vision_stage(processor, model, self.preprocess)
