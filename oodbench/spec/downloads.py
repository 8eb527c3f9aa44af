"""The `downloads` of a spec: files that it needs besides its data sets, such as published checkpoints."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Annotated

from pydantic import Field

from oodbench.contract.parameters import Parameters
from oodbench.contract.plugins import Download
from oodbench.spec.document import Document


class Address(Parameters):
    url: Annotated[str, Field(pattern=r"^https?://")]
    md5: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{32}$")]


def read_downloads(document: Document, addresses: Mapping[str, Address]) -> list[Download]:
    """A spec may come from anyone, so it can write only under the data root."""
    for place in addresses:
        path = PureWindowsPath(place)  # which knows both slashes, and drives
        if path.anchor or not path.parts or ".." in path.parts:
            raise document.error(("downloads", place), "must be a path within the data root, such as checkpoints/a.pt.")
    return [Download(address.url, place, address.md5.lower()) for place, address in addresses.items()]
