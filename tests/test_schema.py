import json

import pytest
from jsonschema import Draft7Validator

from oodbench.spec.document import Document

SPEC = {"id": {"test": "digits"}, "ood": {"far": {"x": {"dataset": "svhn"}}}, "models": {"m": {"model": "small-cnn"}}}


@pytest.fixture(scope="module")
def shipped(repository):
    return json.loads((repository / "oodbench/spec.schema.json").read_bytes())


def test_the_shipped_schema_is_current(shipped, cli):
    Draft7Validator.check_schema(shipped)
    printed = json.loads(cli("plugin", "schema").stdout)
    assert printed == shipped, "Run: oodbench plugin schema > oodbench/spec.schema.json"


def test_every_shipped_spec_is_valid(shipped, repository):
    files = [file for folder in ("benchmarks", "examples") for file in (repository / folder).rglob("*.yaml")]
    assert len(files) > 10
    assert [file.name for file in files if not Draft7Validator(shipped).is_valid(Document.read(file).data)] == []


@pytest.mark.parametrize(
    "change, valid",
    [
        ({"postprocessors": "all"}, True),
        (
            {"postprocessors": ["msp", {"knn": {"k": [1, 5]}}, {"near": {"use": "knn", "k": 1}}, {"own": {"x": 1}}]},
            True,
        ),
        ({"seed": [0]}, False),
        ({"id": {"train": "digits"}}, False),
        ({"postprocessors": [{"knn": {"kk": 1}}]}, False),
        ({"postprocessors": [{"knn": {"k": 0}}]}, False),
        ({"postprocessors": [{"near": {"use": "knn", "k": "many"}}]}, False),
        ({"tuning": {"dataset": "folder"}}, False),
        ({"models": {"m": {"model": "small-cnn", "preprocess": {"sise": 8}}}}, False),
    ],
)
def test_mistakes_are_marked(shipped, change, valid):
    assert Draft7Validator(shipped).is_valid(SPEC | change) == valid
