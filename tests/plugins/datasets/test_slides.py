import csv
from pathlib import PurePosixPath

import h5py
import numpy as np
import pytest
import torch

import oodbench
from oodbench import DataError, MissingError
from oodbench_plugins.datasets.slide_table import chosen, read_table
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
        (TABLE + "8,p3,a,test.,B", {"split": "test"}, "line 5: the split 'test.' looks like 'test'"),
        (TABLE + "8,p3,a,trian,B", {"split": "train"}, "line 5: the split 'trian' looks like 'train'"),
        (TABLE + "8,p3,a,Training,B", {"split": "train"}, "'training' looks like 'train'"),
        (TABLE + "8,p3,a,,B", {"split": "test"}, "line 5: the split is blank"),
        (TABLE.replace("p1", "005").replace("p2", "5"), {}, "'005' and '5' look like one"),
        (TABLE + "7.svs,p2,normal,test,B", {}, "listed twice"),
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
        ("bad.npy", lambda path: np.save(path, np.stack([FEATURES] * 2)), "a row of numbers for each patch"),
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


def test_slides_that_no_set_may_take_are_named(slides, tmp_path):
    write_h5(tmp_path / "slides" / "9.h5", FEATURES)
    with pytest.warns(UserWarning) as caught:
        assert len(slides(TABLE + "8,p3,a,holdout,B", split="test")) == 1
    assert all(word in " ".join(str(each.message) for each in caught) for word in ("'holdout'", "'9'"))


def test_an_id_may_end_in_the_suffix_of_its_image(slides, tmp_path):
    plain = slides().fingerprint
    (tmp_path / "slides/7.h5").rename(tmp_path / "slides/7.ndpi.h5")
    assert slides(TABLE.replace("007", "007.svs").replace("a.b", "a.b.SVS")).fingerprint == plain


@pytest.mark.parametrize("suffix", [".h5", ".npy", ".pt"])
@pytest.mark.parametrize("shape", [(1, 5, 8), (5, 1, 8), (5, 8, 1, 1), (8,), (1, 1, 8)])
def test_spare_axes_do_not_count(tmp_path, shape, suffix):
    count, path = np.prod(shape) // 8, tmp_path / f"a{suffix}"
    stored = {"features": FEATURES[:count].reshape(shape), "coords": grid(count)[None]}
    if suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(stored)
    else:
        np.save(path, stored["features"]) if suffix == ".npy" else torch.save(stored, path)
    samples = Slides(path=tmp_path).open(tmp_path)
    assert np.array_equal(features_of(samples), FEATURES[:count])
    assert np.array_equal(features_of(samples, [-1, 0]), FEATURES[[count - 1, 0]])
    assert suffix == ".npy" or np.array_equal(samples.instances.extras["coords"], grid(count))


def test_coordinates_come_from_a_file_beside_the_features_and_survive_a_slide_without(tmp_path):
    for slide in "abc":
        np.save(tmp_path / f"{slide}.npy", FEATURES)
    write_coordinates(tmp_path / "a.h5")
    write_coordinates(tmp_path / "b_patches.h5")
    with pytest.warns(UserWarning, match=r"no coords.*c\.npy"):
        samples = Slides(path=tmp_path).open(tmp_path)
    assert samples.ids.tolist() == ["a", "b", "c"]
    assert np.array_equal(samples.instances.extras["coords"], np.concatenate([grid(5), grid(5), np.full((5, 2), -1)]))


@pytest.mark.parametrize(
    "splits",
    [
        ",train,val,test\n0,7,,a.b\n1,,,007\n",
        ",train,val,test\n7,True,False,False\na.b,False,False,True\n007,False,False,True\n",
    ],
)
def test_a_file_of_splits_takes_the_place_of_the_column(slides, tmp_path, splits):
    (file := tmp_path / "splits_0.csv").write_text(splits)
    assert slides(splits=file, split="train").ids.tolist() == ["7"]
    assert slides(splits=file, split="test").ids.tolist() == ["007", "a.b"]
    with pytest.raises(DataError, match="the patient 'p1' is in both 'test' and 'train' of splits_0"):
        slides(TABLE.replace("p2", "p1"), splits=file, split="train")
    with pytest.raises(DataError, match=r"the slide 'a\.b' is not in slides"):
        slides(TABLE.replace("a.b", "c"), splits=file, split="train")


@pytest.mark.parametrize(("table", "folder"), [("camelyon_clean", "camelyon"), ("tcga_kidney_clean", "kidney")])
def test_clams_own_folds_are_read_as_they_are(real_data, table, folder):
    table = real_data / "clam" / f"{table}.csv"
    for file in (real_data / "clam" / f"{folder}_splits").iterdir():
        rows = read_table(table, {}, file)
        listed = list(csv.DictReader(file.with_stem(file.stem.removesuffix("_bool")).read_text().splitlines()))
        for split in ("train", "val", "test"):
            slides = {row["slide"] for row in chosen(table, rows, {"split": [split]})}
            assert slides == {row[split] for row in listed} - {""}


def test_broken_slides_are_listed_together_and_can_be_left_out(tmp_path):
    spec = write_cohort(tmp_path)
    (tmp_path / "slides/000.h5").write_text("<html>")
    write_h5(tmp_path / "slides/001.h5", FEATURES * np.nan)
    write_h5(tmp_path / "slides/089.h5", FEATURES[:0])
    with pytest.raises(DataError, match=r"(?s)3 broken.*000\.h5.*001\.h5.*089\.h5.*--skip-broken"):
        oodbench.run(spec)
    results = oodbench.run(spec, skip_broken=True)
    assert (results.sets["id.train"].count, results.sets["ood.site.b"].count) == (40, 11)
