"""The base of everything that a spec describes. Importing this module imports neither torch nor pydantic."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, dataclass_transform

from oodbench.cache.files import stamp
from oodbench.errors import suggest


@dataclass_transform(kw_only_default=True, eq_default=False)
class Parameters:
    """An object that a spec describes: its annotated attributes are its parameters.

    Raise ValueError from `validate` to refuse a combination of values. Limits on a single value go in its
    annotation, as in `Annotated[int, Field(gt=0)]`.
    """

    # Path parameters whose folders are not to be watched as a whole, since only listed files in them are read.
    unwatched: ClassVar[Sequence[str]] = ()

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Self:
        made = super().__new__(cls)
        vars(made)["_call"] = arguments, keywords  # for `fresh`, where a subclass has a constructor of its own
        return made

    def __init__(self, **values: Any) -> None:
        names = self.parameter_names()
        for name in values.keys() - set(names):
            raise TypeError(f"{type(self).__name__} has no parameter '{name}'. {suggest(name, names)}")
        for name in names:
            if name not in values and not hasattr(type(self), name):
                raise TypeError(f"{type(self).__name__} needs the parameter '{name}'.")
            setattr(self, name, values[name] if name in values else copy.deepcopy(getattr(type(self), name)))
        self.validate()

    def validate(self) -> None:
        pass

    @classmethod
    def parameter_names(cls) -> list[str]:
        """The parameters, those of a subclass first."""
        hints = (pair for base in cls.__mro__ for pair in inspect.get_annotations(base).items())
        return list({name: None for name, hint in hints if not name.startswith("_") and "ClassVar" not in str(hint)})

    @property
    def params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameter_names()}

    def paths(self) -> list[Path]:
        """The files and folders that its own parameters name."""
        values = [value for name, value in self.params.items() if name not in self.unwatched]
        return [item for item in nested(values, into_plugins=False) if isinstance(item, Path)]

    def fresh(self, **changes: Any) -> Self:
        """An unfitted copy, with some parameters changed."""
        params = _fresh(self.params)
        if type(self).__init__ is Parameters.__init__:
            return type(self)(**params | changes)
        arguments, keywords = _fresh(vars(self)["_call"])
        made = type(self)(*arguments, **keywords | changes)
        vars(made).update({name: value for name, value in params.items() if name not in changes})
        return made

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.params.items())})"

    def __keyed__(self) -> dict[str, Any]:
        """In a cache key, a path stands for its content."""
        from oodbench.cache.digests import digest_files

        state = {name: value for name, value in vars(self).items() if name != "_call"}
        return dict(_replaced(state, Path, lambda path: digest_files([path]) if path.is_file() else stamp(path)))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        """pydantic leaves the class in the place of a value of this type, for the reader of the spec to make one."""
        from pydantic_core.core_schema import no_info_plain_validator_function

        return no_info_plain_validator_function(lambda _: cls, metadata={"class": cls})


def nested(value: Any, into_plugins: bool = True) -> Iterator[Any]:
    """A value, and everything in its lists, dicts and parameters."""
    yield value
    inner = value.params if into_plugins and isinstance(value, Parameters) else value
    for item in inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list | tuple) else ():
        yield from nested(item, into_plugins)


def _replaced(value: Any, kind: type, change: Any) -> Any:
    """A copy of some lists and dicts, with `change(item)` for each item of a kind."""
    if isinstance(value, dict):
        return {name: _replaced(item, kind, change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, kind, change) for item in value)
    return change(value) if isinstance(value, kind) else value


def _fresh(value: Any) -> Any:
    return _replaced(value, Parameters, lambda plugin: plugin.fresh())
