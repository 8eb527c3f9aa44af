"""The pages on methods say what the code does."""

import json
import re

import pytest
import yaml

from tests.plugins.postprocessors.support import REFERENCE, method


def page(repository, name):
    return (repository / "docs" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def run_on_reference(cli, write_spec):
    def run(postprocessors, *options):
        spec = yaml.safe_load((REFERENCE / "spec.yaml").read_text().replace("path: ", f"path: {REFERENCE}/"))
        spec["tuning"] = spec["ood"]["near"]["unseen-classes"] | {"part": [0, 0.2]}
        spec["ood"]["near"]["unseen-classes"] |= {"part": [0.2, 1]}
        result = cli("run", write_spec(spec | {"postprocessors": postprocessors}), "--format", "json", *options)
        assert result.exit_code == 0, result.stderr
        return {row["postprocessor"]: row for row in json.loads(result.stdout)}

    return run


def test_the_table_of_methods_is_current(repository, cli):
    listed = cli("list", "postprocessors", "--format", "markdown").stdout
    table = re.search("<!-- table -->\n(.*)<!-- end of table -->", page(repository, "methods.md"), re.DOTALL)[1]
    assert table == listed, "Paste the output of `oodbench list postprocessors --format markdown` into docs/methods.md."


def test_the_example_spec_runs(repository, run_on_reference):
    rows = run_on_reference(yaml.safe_load(blocks(page(repository, "methods.md"), "yaml")[0])["postprocessors"])
    assert [row["status"] for row in rows.values()] == ["ok"] * 5
    assert rows["react-gen"]["auroc"] != rows["react"]["auroc"]


def test_the_ported_method_is_tuned_and_scores_as_the_built_in_one(repository, run_on_reference, tmp_path):
    (tmp_path / "my_nci.py").write_text(*blocks(page(repository, "openood.md"), "python"), encoding="utf-8")
    rows = run_on_reference(["nci", "my-nci"], "--plugin", tmp_path / "my_nci.py")
    assert rows["my-nci"]["params"] == rows["nci"]["params"]
    assert rows["my-nci"]["auroc"] == pytest.approx(rows["nci"]["auroc"], abs=0.01)


def test_the_mapped_names_and_parameters_exist(repository):
    section = page(repository, "openood.md").split("## Methods and parameters")[1].split("##")[0]
    rows = re.findall(r"^\| `\w+` \| `([\w-]+)` \|(.*)\|$", section, re.MULTILINE)
    assert len(rows) == 20
    for name, mapping in rows:
        assert set(re.findall(r"→ `(\w+)`", mapping)) <= set(method(name).params), name
