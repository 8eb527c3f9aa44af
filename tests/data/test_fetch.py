"""Fetching, from a server that each test starts on this machine."""

import gzip
import hashlib
import io
import random
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from oodbench import DataError, Download
from oodbench.data import archives
from oodbench.engine import fetch as fetching
from oodbench.engine.fetch import fetch
from oodbench_plugins.datasets import mos
from tests.plugins.datasets.pictures import draw, write

FILES = {"set/images/a.bin": random.Random(0).randbytes(20_000), "set/images/b.bin": b"b", "set/notes.txt": b"notes"}


class Server(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []

    def offer(self, content, name="archive", announced=None):
        self.files[f"/{name}"] = content, announced or len(content)
        return f"{self.address}/{name}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        content, announced = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(announced))
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetching, "RETRIES", 0)
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def packed(kind, files=FILES):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w:gz" if kind == "tgz" else "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def assert_refused(url, root, message, **options):
    with pytest.raises(DataError, match=rf"{message}.*by hand and unpack it in {root}"):
        fetch(Download(url, "set/images", unpack_to=".", **options), root)
    assert contents(root.parent) == {}
    assert not (root / "set").exists()


@pytest.mark.parametrize("kind", ["zip", "tar", "tgz"])
def test_an_archive_is_unpacked_and_fetched_once(server, root, kind):
    content = packed(kind)
    download = Download(server.offer(content), "here/set/images", hashlib.md5(content).hexdigest(), unpack_to="here")
    fetch(download, root)
    fetch(download, root)
    assert contents(root) == {f"here/{name}": content for name, content in FILES.items()}
    assert len(server.requests) == 1


def test_a_gzip_file_is_kept_or_unpacked_as_asked(server, root):
    url = server.offer(content := gzip.compress(b"patches"))
    fetch(Download(url, "raw/x.gz"), root)
    fetch(Download(url, "raw/x.h5", unpack_to="raw"), root)
    assert contents(root) == {"raw/x.gz": content, "raw/x.h5": b"patches"}


def test_the_users_files_stay_and_what_a_failure_left_does_not_count(server, root):
    write(root / "set/notes.txt", "mine")
    write(root / "set" / fetching.STAGING / "download", "half")
    (root / "set/images").mkdir()
    fetch(Download(server.offer(packed("zip")), "set/images", unpack_to="."), root)
    assert contents(root) == FILES | {"set/notes.txt": b"mine"}


def test_an_interrupted_finish_does_not_count_as_fetched(server, root, monkeypatch):
    download = Download(server.offer(packed("tar")), "set/notes.txt", unpack_to=".")

    def interrupt(source, target):
        raise KeyboardInterrupt(target.name)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="images"):
        patch.setattr(fetching, "shutil", SimpleNamespace(move=interrupt))
        fetch(download, root)
    assert contents(root) == {}
    fetch(download, root)
    assert contents(root) == FILES


@pytest.mark.parametrize(
    "content, message",
    [
        (b"\n<!DOCTYPE html><title>Virus scan warning</title>", "a web page"),
        (b"", "it is empty"),
        (b"Quota exceeded", "no archive"),
        *((packed(kind)[:10_000], "cut short") for kind in ("zip", "tar", "tgz")),
        (packed("tar")[: 512 + 20_480], "its end is missing"),
        (packed("tgz")[:-4], "cut short"),
        (packed("zip", {"other/a": b"a"}), "does not hold set/images"),
        *((packed(kind, FILES | {"../../../out": b"x"}), "outside its folder") for kind in ("zip", "tar")),
        (packed("tar", FILES | {"set/link": "../.."}), "a link"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_leaves_nothing(server, root, content, message):
    assert_refused(server.offer(content), root, message)


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_absolute_name_is_refused(server, root, kind):
    assert_refused(server.offer(packed(kind, {str(root.parent / "out"): b"x"})), root, "outside its folder")


def test_a_failed_transfer_leaves_nothing(server, root):
    assert_refused(f"{server.address}/gone", root, "404")
    assert_refused(server.offer(packed("tar")[:9000], announced=30_000), root, "was not fetched")
    assert_refused(server.offer(packed("tar")), root, "checksum is .* not the published 00", md5="00")


def test_a_web_page_is_not_kept_as_a_plain_file(server, root):
    with pytest.raises(DataError, match=r"a web page.*save it as .*x\.mat"):
        fetch(Download(server.offer(b"<html>Sign in</html>"), "x.mat"), root)
    assert contents(root) == {}


def test_limits_hold_for_the_transfer_and_for_what_it_unpacks_to(server, root, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 50_000)
    monkeypatch.setattr(archives, "MAX_FILES", 2)
    large = {"set/images/zeros": bytes(60_000)}
    for content in (bytes(60_000), packed("zip", large), packed("tgz", large), gzip.compress(bytes(60_000))):
        assert_refused(server.offer(content), root, "over the limit of .* GB")
    assert_refused(server.offer(packed("zip")), root, "over the limit of 2 files")


def test_the_command_brings_what_it_can_and_says_how_to_get_the_rest(
    server, root, tmp_path, monkeypatch, cli, write_spec
):
    archive = packed("tgz", contents(draw(tmp_path / "source", "SUN/images/a.jpg")))
    server.offer(archive, "SUN.tar.gz")
    monkeypatch.setattr(mos, "_ADDRESS", server.address)
    monkeypatch.setattr(mos.SUN, "md5", hashlib.md5(archive).hexdigest())
    draw(root, "images_largescale/inaturalist/images/b.jpg")
    wanted = {"places": "places", "few-places": {"dataset": "places", "cap": 1}, "plants": "inaturalist"}
    wanted |= {"fish": {"dataset": "species", "group": "fish"}, "sun": {"dataset": "bags", "of": "sun"}}
    spec = write_spec(
        {"id": {"test": "digits"}, "ood": {"far": wanted}, "models": {"m": "small-cnn"}, "postprocessors": "msp"}
    )

    done = cli("fetch", spec, "--data-root", root)
    assert done.exit_code == 2
    assert "Places.tar.gz was not fetched" in done.stderr
    assert "Species (fish)" in done.stderr
    assert (root / "SUN/images/a.jpg").is_file()

    draw(root, "Places/images/c.jpg", "species/fish/salmo/1.jpg")
    assert cli("fetch", spec, "--data-root", root).exit_code == 0
    assert server.requests == ["/Places.tar.gz", "/SUN.tar.gz"]


def spec_with(downloads):
    sets = {
        "id": {"test": {"dataset": "noise", "count": 2}},
        "ood": {"far": {"other": {"dataset": "noise", "seed": 1}}},
    }
    model = {"model": "module", "name": "densenet-bc", "checkpoint": "{data_root}/checkpoints/net.pt"}
    return sets | {"models": {"net": model}, "postprocessors": ["msp"], "downloads": downloads}


def test_a_specs_own_files_are_fetched_and_a_run_without_them_says_how(server, root, cli, write_spec):
    address = {"url": server.offer(b"weights"), "md5": hashlib.md5(b"weights").hexdigest()}
    spec = write_spec(spec_with({"checkpoints/net.pt": address}))
    assert "`oodbench fetch` brings it" in cli("run", spec, "--data-root", root).stderr
    assert cli("fetch", spec, "--data-root", root).exit_code == 0
    assert (root / "checkpoints/net.pt").read_bytes() == b"weights"


@pytest.mark.parametrize("place", ["../net.pt", "a/../../net.pt", "{root}/net.pt", "C:net.pt", "..\\net.pt", "."])
def test_a_spec_downloads_only_into_the_data_root(server, root, cli, write_spec, place):
    address = {"url": server.offer(b"weights"), "md5": hashlib.md5(b"weights").hexdigest()}
    done = cli("fetch", write_spec(spec_with({place.format(root=root.parent): address})), "--data-root", root)
    assert (done.exit_code, server.requests) == (2, [])
    assert "within the data root" in done.stderr
