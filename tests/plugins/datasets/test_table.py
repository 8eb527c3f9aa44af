import io
import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import oodbench
from oodbench import DataError, MissingError
from oodbench_plugins.datasets.folder import Folder
from oodbench_plugins.datasets.table import Table
from tests.plugins.datasets.pictures import class_names, draw, noise, pixels, write

TABLE = "id,length,mass,label,site\na,1.5,1200.25,cat,X\nb,-2,3,dog,Y\nc,0.125,4e2,cat,Y\n"
VALUES = [[1.5, 1200.25], [-2, 3], [0.125, 400]]
COUNTED = "n,a,code,label\n" + "".join(f"{i + 7},{i * 7 % 5}.5,{i % 3},{'xyz'[i % 3]}\n" for i in range(12))


@pytest.fixture
def table(tmp_path):
    def read(content=TABLE, **parameters):
        if isinstance(content, dict):
            return Table(path=write_parquet(tmp_path / "t.parquet", content), **parameters).open(tmp_path)
        return Table(path=write(tmp_path / "t.csv", content), **parameters).open(tmp_path)

    return read


def write_parquet(path, columns, names=None):
    features = {"label": {"_type": "ClassLabel", "names": names}} if names else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table(columns).replace_schema_metadata(described), path, row_group_size=2)
    return path


def features(samples):
    return samples.source.column("features", samples.rows).tolist()


def texts(samples):
    return [samples.read(position) for position in range(len(samples))]


def test_numbers_are_features_and_the_other_columns_are_used_or_named(table):
    with pytest.warns(UserWarning, match="not numbers: the column 'site'"):
        samples = table()
    assert (features(samples), class_names(samples)) == (VALUES, ["cat", "dog", "cat"])
    assert samples.ids.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        TABLE.replace("1200.25", '"1,200.25"').replace("-2", "\u22122"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        "Animals, second export\n\n" + TABLE.replace("\n", ",\n,,,,,\n"),
        TABLE.replace("label", "Label"),
        TABLE.replace("X", "05.01.2024").replace("Y", "6.1.24"),
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(TABLE.split())),
        {"length": [1.5, -2, 0.125], "mass": [1200.25, 3, 400], "label": ["cat", "dog", "cat"]},
        {"embedding": VALUES, "label": pa.array(["cat", "dog", "cat"]).dictionary_encode()},
    ],
)
def test_tables_as_people_save_them_read_alike(table, content):
    assert table(content).fingerprint == table().fingerprint


def test_any_column_selects_and_patients_are_units(table):
    samples = table(TABLE.replace("id", "animal"), where={"Site": "y"}, patient="animal")
    assert (features(samples), samples.extras["units"].tolist()) == (VALUES[1:], ["b", "c"])


@pytest.mark.parametrize("header", ["target", "PassengerId", "class", "is_ood", "user_id"])
def test_a_column_that_gives_the_sample_away_is_no_feature(table, header):
    with pytest.warns(UserWarning, match=header):
        assert features(table(f"{header},refractive_index\n4,1.5\n2,2.5\n")) == [[1.5], [2.5]]


def test_a_split_may_be_blank_only_for_a_group_of_its_own(table):
    rows = "a,site,split\n" + "0.5,Zu\u0308rich,train\n" * 12
    with pytest.warns(UserWarning, match="Left out 1 row.* blank"):
        assert len(table(rows + "0.5,Bern,\n", split="train", features=["a"])) == 12
    with pytest.raises(DataError, match="line 14: the split is blank"):
        table(rows + "0.5,Zu\u0308rich,\n", split="train", where={"site": "Zürich"})


def test_features_can_be_chosen(table):
    assert features(table(features=["mass", "len*"])) == [row[::-1] for row in VALUES]
    assert features(table(COUNTED, ignore=["n", "code"]))[:2] == [[0.5], [2.5]]
    assert features(table("a;b\n1,234;5\n", decimal=".")) == [[1234, 5]]


@pytest.mark.parametrize(
    ("content", "parameters", "message"),
    [
        (TABLE.replace("-2", ""), {}, "line 3: the value of 'length' is missing"),
        (TABLE.replace("-2", "NA"), {}, "line 3: the value of 'length' is missing"),
        (TABLE.replace("-2", "<2"), {}, "line 3: the value of 'length' is '<2'"),
        ({"a": [1.0, None]}, {}, "row 1: the value of 'a' is missing"),
        ({"a": [[1.0, 2.0], [1.0]]}, {}, "row 1: 'a' is empty, or shorter"),
        ("a,b\n5%,1\n6%,2\n", {}, "is '5%'"),
        ("a;b\n1,234;5\n", {}, "may mark decimals or thousands"),
        ("a;b\n1,5;2.5\n", {}, "may mark decimals or thousands"),
        ("a,label\n1,5,cat\n", {}, "line 2: 3 cells stand under 2 headers"),
        ("1.5,2\n3,4\n", {}, "not with a header"),
        (COUNTED, {}, "'n' rises with every row"),
        (COUNTED, {"ignore": ["n"]}, "'code' repeats the label"),
        ("a,y\n1.5,0\n2.5,1\n", {}, "'y' may be the label"),
        (TABLE, {"features": ["mass"], "label": "mass"}, "no name or whole number"),
        (COUNTED, {"features": ["code"], "label": "code"}, "both the label and a feature"),
        (TABLE, {"label": "lable"}, "Did you mean 'label'"),
        (TABLE.replace("cat,Y", "Cat,Y"), {}, "'cat' and 'Cat' look like one"),
        (TABLE.replace("cat,Y", "cat,Y."), {"where": {"site": "Y"}}, "line 4: the site 'y.' looks like 'y'"),
        (TABLE.replace("dog", "#DIV/0!"), {}, "line 3: the label #DIV/0! is a failed formula"),
        (TABLE + "Total,1,2,,", {}, "line 5: a row of totals"),
        ("review,label\nfine,1\n", {}, "`text: COLUMN`"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_cause(table, content, parameters, message):
    with pytest.raises(DataError, match=message):
        table(content, **parameters)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('review,label\n" so, ""good""\nreally ",1\nNA,0\n007,1\n', [' so, "good"\nreally ', "NA", "007"]),
        ('review\tlabel\n"Great" it is, not\t0\n"open\t1\n', ['"Great" it is, not', '"open']),
        ('review\n"a, b"\nc; d\n', ["a, b", "c; d"]),
        ({"review": ["a", " b"]}, ["a", " b"]),
    ],
)
def test_texts_stay_as_they_are(table, content, expected):
    assert texts(table(content, text="review")) == expected


def test_labels_may_be_numbers_rows_or_lists(table):
    assert class_names(table("t,label\na,1.0\nb,\nc,-1\nd,10\n", text="t")) == ["1", None, None, "10"]
    assert class_names(table("t,p,q\na,0,1\nb,1,0\n", text="t", label=["p", "q"])) == ["1", "0"]
    several = table({"t": ["a", "b"], "labels": [[0, 2], [1]]}, text="t")
    assert several.extras["label_rows"].tolist() == [[1, 0, 1], [0, 1, 0]]


def test_paths_give_the_images_of_a_folder(table, tmp_path):
    folder = draw(tmp_path / "set", "cat/a.png", "dog/b.png")
    samples = table("file,label\nset/cat/a.png,cat\nset\\dog\\b.png,dog\n", image="file")
    assert samples.fingerprint == Folder(path=folder).open(tmp_path).fingerprint
    with pytest.raises(MissingError, match=r"c\.png"):
        _ = table("file\nc.png\n", image="file", root=folder).digests


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return {"bytes": content.getvalue(), "path": None}


def test_shards_of_images_are_read_with_their_class_names_and_splits(tmp_path):
    images, names = noise(9, 4, 4, 3), ["zebra", "crane", "ant", "crane"]
    for name, rows in {
        "train-00000-of-00002": [0, 1, 2],
        "train-00001-of-00002": [3, 4],
        "test-00000-of-00001": [5],
    }.items():
        columns = {"img": [png(images[row]) for row in rows], "label": [row % 3 for row in rows]}
        write_parquet(tmp_path / "data" / f"{name}.parquet", columns, names)
    train = Table(path=tmp_path, split="train").open(tmp_path)
    assert np.array_equal(pixels(train), images[:5]) and len(set(train.digests)) == 5
    assert (train.classes, train.labels.tolist()) == (("zebra", "crane (1)", "ant", "crane (3)"), [0, 1, 2, 0, 1])
    zebras = Table(path=tmp_path, split="train", where={"label": "zebra"}).open(tmp_path)
    assert np.array_equal(pixels(zebras), images[[0, 3]])
    with pytest.raises(DataError, match="holds the splits test, train"):
        Table(path=tmp_path).open(tmp_path)


def test_the_sets_of_a_run_are_read_by_the_names_of_their_columns(tmp_path):
    rng = np.random.default_rng(0)

    def written(name, header, mean):
        np.savetxt(tmp_path / name, rng.normal(mean, 0.1, (60, len(mean))), delimiter=",", header=header, comments="")
        return {"dataset": "table", "path": str(tmp_path / name)}

    spec = {
        "id": {"train": written("train.csv", "a,b", [5, 1]), "test": written("test.csv", "b,a", [1, 5])},
        "ood": {"far": {"o": written("o.csv", "b,c,a", [5, 0, 1])}},
        "models": {"m": "identity"},
        "postprocessors": [{"knn": {"k": 1}}],
    }
    results = oodbench.run(spec)
    assert results.rows[0]["auroc"] == 100
    assert "ood.far.o: Left out the column 'c', which the first set lacks." in results.warnings
    written("o.csv", "b,c", [5, 1])
    with pytest.raises(DataError, match=r"ood\.far\.o: its features lack the column 'a'"):
        oodbench.run(spec)
