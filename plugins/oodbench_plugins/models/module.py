"""A user's own torch network."""

from oodbench import ModuleModel


class Module(ModuleModel):
    """Your own torch network: a class from a --plugin file, with its checkpoint."""
