"""Downloads, from a server on loopback."""

import hashlib
import io
import socket
import stat
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import h5py
import numpy as np
import pytest

from pointweave.data.benchmarks import BENCHMARKS, download
from pointweave.data.benchmarks.catalogue import Mirror
from pointweave.data.dataset import open_dataset
from pointweave.errors import PointweaveError
from pointweave.io import limits

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SIZES = {"train": 10, "test": 4}


def batch():
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file["data"], file["label"] = np.random.default_rng(0).random((2, 32, 3), np.float32), [0, 1]
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PARTS = ["train0", "train1", "train2", "train3", "train4", "test0", "test1"]
MEMBERS = {f"modelnet40_ply_hdf5_2048/ply_data_{part}.h5": batch() for part in PARTS}
ARCHIVE = zipped(MEMBERS)


class Handler(BaseHTTPRequestHandler):
    """Files whose name starts with "cut" stop half way, and with "held" wait there to be released."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if (body := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        if self.path.startswith("/held"):
            self.server.holding.set()
            self.server.released.wait(60)
        return None if self.path.startswith("/cut") else self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests = {}, []
        self.holding, self.released = threading.Event(), threading.Event()

    def mirror(self, name, body=ARCHIVE, expected=None):
        self.files[f"/{name}"] = body
        checksum = hashlib.md5(expected or body).hexdigest()
        return Mirror(f"http://127.0.0.1:{self.server_port}/{name}", f"md5:{checksum}")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POINTWEAVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    return tmp_path / "cache/benchmarks/modelnet40"


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def dead():
    """A port that is ours, and where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield Mirror(f"http://127.0.0.1:{reserved.getsockname()[1]}/dead.zip", "md5:0")


@pytest.fixture
def offer(monkeypatch):
    def use(*mirrors):
        benchmark = replace(BENCHMARKS["modelnet40"], files={"release": mirrors}, sizes=SIZES)
        monkeypatch.setitem(BENCHMARKS, "modelnet40", benchmark)

    return use


def contents(folder):
    return {path.name for path in folder.iterdir()} - {".lock"}


def test_it_downloads_once_and_shows_the_terms_then(server, offer, folder, capsys):
    offer(server.mirror("a.zip"), server.mirror("b.zip"))
    dataset = open_dataset("ModelNet40", progress=True)
    assert (dataset.name, dataset.benchmark, dataset.up, len(dataset.entries)) == ("modelnet40", "modelnet40", "y", 14)
    out, err = capsys.readouterr()
    assert not out and "Wu et al." in err and "Terms of use" in err
    assert contents(folder) == {"release"}
    assert open_dataset("modelnet40") == dataset
    assert (server.requests, capsys.readouterr().err) == (["/a.zip"], "")


def test_bad_mirrors_are_passed_over_and_each_has_its_own_checksum(server, offer, dead):
    repacked = zipped(MEMBERS | {"README": "Repacked"})
    offer(dead, server.mirror("cut.zip"), server.mirror("bad.zip", repacked, ARCHIVE), server.mirror("b.zip", repacked))
    assert open_dataset("modelnet40").benchmark == "modelnet40"
    assert server.requests == ["/cut.zip", "/bad.zip", "/b.zip"]


def test_when_all_fail_each_cause_is_named_and_nothing_is_kept(server, offer, dead, folder, command):
    wrong, gone = server.mirror("wrong.zip", ARCHIVE + b"!", ARCHIVE), server.mirror("gone.zip", None, ARCHIVE)
    offer(dead, server.mirror("cut.zip"), wrong, gone, server.mirror("page.zip", b"<html>"))
    status, _, err = command("inspect", ":modelnet40")
    causes = ["refused", "cut short", "does not match", "404", "not a zip", "local copy"]
    assert status == 1
    assert all(cause in line for cause, line in zip(causes, err.splitlines()[-6:], strict=True)), err
    assert contents(folder) == set()
    offer(server.mirror("a.zip"))
    assert "Release: the whole of modelnet40; Y up" in command("inspect", ":modelnet40")[1]


def test_a_stalled_mirror_is_given_up(server, offer, monkeypatch):
    monkeypatch.setattr(download, "_TIMEOUT_SECONDS", 0.2)
    offer(server.mirror("held.zip"))
    with pytest.raises(PointweaveError, match="timed out"):
        open_dataset("modelnet40")


def link():
    member = zipfile.ZipInfo("link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize("name", ["../escaped", "a/../../../escaped", "..\\escaped", "{}/escaped", "C:escaped", link()])
def test_paths_that_lead_outside_are_refused(name, server, offer, folder, tmp_path):
    name = name.format(tmp_path) if isinstance(name, str) else name
    offer(server.mirror("a.zip", zipped(MEMBERS | {name: ".."})))
    with pytest.raises(PointweaveError, match=r"lies outside its folder|is a link"):
        open_dataset("modelnet40")
    assert contents(folder) == set()
    assert not list(tmp_path.rglob("*escaped"))


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(limits, "MAX_BYTES", len(ARCHIVE) - 1), (limits, "MAX_BYTES", len(ARCHIVE)), (download, "_MOST_FILES", 6)],
    ids=["transfer", "unpacked", "files"],
)
def test_limits(module, limit, value, server, offer, monkeypatch):
    monkeypatch.setattr(module, limit, value)
    offer(server.mirror("a.zip"))
    with pytest.raises(PointweaveError, match="the limit is"):
        open_dataset("modelnet40")


def test_interrupted_unpacking_is_not_taken_for_complete(server, offer, folder):
    def interrupted(members, *_):
        yield members[0]
        raise KeyboardInterrupt

    offer(server.mirror("a.zip"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(download, "track", interrupted)
        open_dataset("modelnet40")
    assert contents(folder) == set()
    assert open_dataset("modelnet40").benchmark == "modelnet40"


def start(mirror):
    script = f"""
from dataclasses import replace
from pointweave.data.benchmarks import BENCHMARKS
from pointweave.data.dataset import open_dataset
BENCHMARKS["modelnet40"] = replace(BENCHMARKS["modelnet40"], files={{"release": [{tuple(mirror)}]}}, sizes={SIZES})
print(open_dataset("modelnet40", progress=True).benchmark)
"""
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_two_processes_download_once(server):
    mirror = server.mirror("held.zip")
    first = start(mirror)
    assert server.holding.wait(60)
    second = start(mirror)
    assert "Waiting for another process" in second.stderr.readline()
    server.released.set()
    assert [process.communicate(timeout=60)[0] for process in (first, second)] == ["modelnet40\n"] * 2
    assert server.requests == ["/held.zip"]


def test_a_killed_process_leaves_nothing_in_the_way(server, offer, folder):
    with start(server.mirror("held.zip")) as process:
        assert server.holding.wait(60)
        process.kill()
    assert contents(folder) == {".partial"}
    offer(server.mirror("a.zip"))
    assert open_dataset("modelnet40").benchmark == "modelnet40"
    assert contents(folder) == {"release"}


def test_of_several_files_only_the_missing_one_is_fetched_again(server, monkeypatch):
    def offer(*names):
        benchmark = BENCHMARKS["scanobjectnn"]
        files = {path: (server.mirror(name, batch()),) for path, name in zip(benchmark.files, names, strict=True)}
        monkeypatch.setitem(BENCHMARKS, "scanobjectnn", replace(benchmark, files=files, sizes={"train": 2, "test": 2}))

    offer("train.h5", "cut.h5")
    with pytest.raises(PointweaveError, match="cut short"):
        open_dataset("scanobjectnn")
    offer("train.h5", "test.h5")
    assert open_dataset("ScanObjectNN_PB_T50_RS").benchmark == "scanobjectnn"
    assert server.requests == ["/train.h5", "/cut.h5", "/test.h5"]


def test_files_with_no_checksum_are_put_in_place_by_hand(tmp_path):
    with pytest.raises(PointweaveError, match="no checksum is known") as caught:
        open_dataset("scanobjectnn-obj-only")
    for line in str(caught.value).splitlines()[1:]:
        (tmp_path / line.strip()).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / line.strip()).write_bytes(batch())
    with pytest.warns(UserWarning, match="2,886 of its 2,890 clouds are absent"):
        assert len(open_dataset("scanobjectnn-obj-only").entries) == 4


def test_a_folder_wins_over_a_name(server, offer, tmp_path):
    offer(server.mirror("a.zip"))
    with pytest.raises(PointweaveError, match="no such folder"):
        open_dataset("./modelnet40")
    (tmp_path / "modelnet40").mkdir()
    np.save("modelnet40/a.npy", np.eye(3))
    assert (len(open_dataset("modelnet40").entries), server.requests) == (1, [])
