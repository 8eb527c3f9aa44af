from pathlib import PurePosixPath

import h5py
import numpy as np
import pytest
import torch

from oodbench import DataError, MissingError
from oodbench_plugins.datasets.slides import Slides
from tests.plugins.cohort import grid, write_cohort, write_h5

FEATURES = np.random.default_rng(0).integers(-99, 99, (5, 8)).astype(np.float32) / 8  # exact in every precision
TABLE = "slide,patient,label,split,site\n007,p1,tumour,train,A\na.b,p1,normal,train,B\n7,p2,normal,test,B\n"


@pytest.fixture
def slides(tmp_path):
    for number, name in enumerate(["007", "a.b", "7"]):
        write_h5(tmp_path / "slides" / f"{name}.h5", FEATURES[number * 2 :])

    def read(table=TABLE, **parameters):
        (tmp_path / "slides.csv").write_bytes(table.encode())
        return Slides(path=tmp_path / "slides", table=tmp_path / "slides.csv", **parameters).open(tmp_path)

    return read


def features_of(samples, positions=slice(None)):
    patches = samples.bags.instances
    return patches.source.column("features", patches.rows[positions])


def test_a_table_gives_ids_as_text_with_labels_patients_and_coordinates(slides):
    samples = slides()
    assert samples.ids.tolist() == ["007", "a.b", "7"]
    assert [samples.classes[label] for label in samples.labels] == ["tumour", "normal", "normal"]
    assert samples.extras["units"].tolist() == ["p1", "p1", "p2"]
    assert np.array_equal(features_of(samples), np.concatenate([FEATURES, FEATURES[2:], FEATURES[4:]]))
    assert np.array_equal(samples.bags.instances.extras["coords"], np.concatenate([grid(5), grid(3), grid(1)]))


@pytest.mark.parametrize(
    ("parameters", "ids"),
    [
        ({"split": "train"}, ["007", "a.b"]),
        ({"where": {"Site": "b"}}, ["a.b", "7"]),
        ({"split": "train", "where": {"site": ["B"]}}, ["a.b"]),
    ],
)
def test_any_column_selects(slides, parameters, ids):
    assert slides(**parameters).ids.tolist() == ids


@pytest.mark.parametrize(
    "table",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\n\n,,,,\n"),
        TABLE.replace(",", " , ").replace("\n", " \n"),
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace("slide", '"slide"').replace(",A", ',"A,\nannex"'),
        "Cohort of 2024, second export\n\n" + TABLE,
        TABLE.replace("slide,patient,label", "Slide ID,CASE_ID,Label"),
        TABLE.replace("normal,train", "normal,Train"),
    ],
)
def test_tables_as_people_save_them_read_alike(slides, table):
    assert slides(table, split="train").fingerprint == slides(split="train").fingerprint


def test_columns_can_have_other_names(slides):
    renamed = slides(TABLE.replace("patient", "MRN").replace("label", "dx"), columns={"patient": "MRN", "label": "dx"})
    assert renamed.fingerprint == slides().fingerprint


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        (
            TABLE.replace("p2", "P1"),
            {"split": "train"},
            "lines 2 and 4: the patient 'P1' is in both 'train' and 'test'",
        ),
        (TABLE + "7,p2,normal,test,B", {}, "the slide '7' is listed twice"),
        (TABLE.replace("normal,test", "Normal,test"), {}, "look like one"),
        (TABLE.replace("normal,test", "normal.,test"), {}, "'normal' and 'normal.' look like one"),
        (TABLE.replace("normal,test", "\uff4eormal,test"), {}, "look like one"),
        (TABLE.replace("p2", ""), {}, "line 4: the patient is blank"),
        (TABLE + "8,p3,a,b,test,B", {}, "line 5: 6 cells"),
        (TABLE.replace(",A", ',"A'), {}, "Check its quotes"),
        (TABLE.replace("patient", "who"), {}, "no column 'patient'"),
        (TABLE.replace("slide", "file"), {}, "no header with a column 'slide'"),
        (TABLE.replace("site", "label"), {}, "two columns named 'label'"),
        (TABLE, {"where": {"sight": "A"}}, "Did you mean 'site'"),
        (TABLE, {"split": "tset"}, "Did you mean 'test'"),
        (TABLE, {"split": "test", "where": {"site": "A"}}, "at once"),
    ],
)
def test_a_faulty_table_is_refused(slides, table, parameters, message):
    with pytest.raises(DataError, match=message):
        slides(table, **parameters)


def test_a_slide_without_a_file_is_missing(slides):
    with pytest.raises(MissingError, match=r"1 of 4 slides .* such as '8'"):
        slides(TABLE + "8,p3,normal,test,B")


FORMS = {
    "clam.h5": lambda path: write_h5(path, FEATURES),
    "clam.pt": lambda path: torch.save(torch.from_numpy(FEATURES), path),
    "trident.pt": lambda path: torch.save(FEATURES, path),
    "old.pt": lambda path: torch.save(torch.from_numpy(FEATURES), path, _use_new_zipfile_serialization=False),
    "brain.pt": lambda path: torch.save(torch.from_numpy(FEATURES).bfloat16(), path),
    "half.npy": lambda path: np.save(path, FEATURES.astype(np.float16)),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(FEATURES, np.float64)),
}


def test_every_format_gives_the_same_bag(tmp_path):
    for name, write in FORMS.items():
        write(tmp_path / name)
    samples = Slides(path=tmp_path).open_files([tmp_path / name for name in FORMS])
    assert samples.ids.tolist() == [str(tmp_path / name) for name in FORMS]
    assert len(set(samples.digests)) == 1
    assert np.array_equal(features_of(samples), np.tile(FEATURES, (len(FORMS), 1)))


def test_a_few_rows_are_read_from_a_large_slide(tmp_path):
    write_h5(tmp_path / "large.h5", np.arange(1000.0)[:, None])
    assert features_of(Slides(path=tmp_path).open(tmp_path), [900, 3, 900]).ravel().tolist() == [900, 3, 900]


def write_coordinates(path):
    with h5py.File(path, "w") as file:
        file["coords"] = grid(5)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("bad.h5", lambda path: write_h5(path, FEATURES[:0]), "is an empty slide"),
        ("bad.h5", write_coordinates, "has no 'features'"),
        ("bad.h5", lambda path: path.write_text("<html>"), "cannot be read"),
        ("bad.h5", lambda path: write_h5(path, FEATURES, encoder="resnet50"), "are from resnet50, but .* from uni_v1"),
        ("bad.npy", lambda path: np.save(path, FEATURES[:, :4]), "are 4 wide, but .* 8 wide"),
        ("bad.npy", lambda path: np.save(path, FEATURES[0]), "a row of numbers for each patch"),
        ("bad.npy", lambda path: np.save(path, FEATURES * np.nan), "holds NaN"),
        ("bad.pt", lambda path: torch.save(PurePosixPath("x"), path), "holds Python objects"),
        ("bad.pt", lambda path: torch.save(np.array([[1, None]]), path), "holds Python objects"),
        ("bad.pt", lambda path: torch.save([1], path), "holds a list"),
    ],
)
def test_a_faulty_slide_is_named(tmp_path, name, write, message):
    write_h5(tmp_path / "good.h5", FEATURES, encoder="uni_v1")
    write(tmp_path / name)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        _ = Slides(path=tmp_path).open(tmp_path).fingerprint


def test_sets_from_different_encoders_are_refused(tmp_path, cli, write_spec):
    spec = write_cohort(tmp_path)
    write_h5(tmp_path / "slides" / "000.h5", FEATURES, encoder="uni_v1")
    (other := tmp_path / "features_resnet50").mkdir()
    torch.save(FEATURES + 1, other / "elsewhere.pt")
    spec["ood"]["site"]["b"] = {"dataset": "slides", "path": str(other)}
    result = cli("run", write_spec(spec))
    assert result.exit_code == 2
    assert "uni_v1" in result.stderr and "resnet50" in result.stderr


def test_a_patient_in_both_training_and_an_ood_set_is_refused(tmp_path, cli, write_spec):
    spec = write_cohort(tmp_path)
    table = tmp_path / "slides.csv"
    table.write_text(table.read_text().replace("089,p44,lobular,test", "089,p3,lobular,"))
    result = cli("run", write_spec(spec))
    assert result.exit_code == 2
    assert "p3" in result.stderr
