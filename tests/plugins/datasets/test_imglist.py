import pytest

from oodbench import DataError, MissingError
from oodbench_plugins.datasets.imglist import ImageList, read_list
from tests.plugins.datasets.pictures import class_names, draw, write

CLEAN = "a b/c d.jpg -1\nété/2 1.png 10\nx.png 2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("g ", "g\t"),
        CLEAN.replace("g ", "g   ").rstrip(),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read_list(write(tmp_path / "list.txt", text)) == (["a b/c d.jpg", "été/2 1.png", "x.png"], [-1, 10, 2])


def test_paths_start_at_the_root_or_else_beside_the_list(tmp_path):
    names, _ = read_list(file := write(tmp_path / "lists/list.txt", CLEAN))
    rooted = ImageList(path=file, root=draw(tmp_path / "images", *names)).open(tmp_path)
    assert class_names(rooted) == [None, "10", "2"]
    with pytest.raises(MissingError, match=r"All 3 images.*lists/a b/c d\.jpg\. Set `root`"):
        ImageList(path=file).open(tmp_path)
    draw(tmp_path / "lists", "x.png")
    with pytest.raises(MissingError, match="2 of 3 files"):
        _ = ImageList(path=file).open(tmp_path).fingerprint
    draw(tmp_path / "lists", *names)
    assert ImageList(path=file).open(tmp_path).fingerprint == rooted.fingerprint


def test_bare_and_absolute_paths_are_unlabelled_images(tmp_path):
    file = write(tmp_path / "lists/list.txt", f"{draw(tmp_path, 'a 1.png') / 'a 1.png'}\n")
    samples = ImageList(path=file).open(tmp_path)
    assert (class_names(samples), samples.read(0).size) == ([None], (8, 8))


def test_a_dictionary_label_names_the_group_and_the_class_in_it(tmp_path):
    text = """a b.png { "group_label": 1 ,"class_label": 0 }\nc.png {'class_label': 0, 'group_label': 2}"""
    assert read_list(write(tmp_path / "list.txt", text)) == (["a b.png", "c.png"], ["1/0", "2/0"])


@pytest.mark.parametrize(
    "line", ["b.png", "b.png cat", "b.png 1.5", "b.png,1", "path label", "b.png 1 2", "b.png {'x': 1}", "b.png {f()}"]
)
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(DataError, match=r"list\.txt, line 3"):
        read_list(write(tmp_path / "list.txt", f"a.png 0\n\n{line}\n"))


@pytest.mark.parametrize("content, message", [(b"\n \n", "lists no images"), (CLEAN.encode("utf-16"), "not UTF-8")])
def test_an_unusable_list_is_named(tmp_path, content, message):
    with pytest.raises(DataError, match=rf"list\.txt.*{message}"):
        read_list(write(tmp_path / "list.txt", content))


def test_openoods_own_lists_are_read_whole(real_data):
    files = sorted((real_data / "openood-imglist").rglob("*.txt"))
    assert len(files) == 24
    for file in files:
        assert read_list(file)[0] == [line.split()[0] for line in file.read_text().splitlines()]
