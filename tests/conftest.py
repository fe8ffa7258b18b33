import gc
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import pointweave as pw
from pointweave.cli import main
from pointweave.data.benchmarks import BENCHMARKS
from pointweave.data.shapes import write_shapes

gc.set_threshold(100_000)  # As the command does: collecting among torch's objects is much of a trace's time.


# The longest files start first, so that the processes end together. The very first needs none of the shared runs.
LONGEST = "test_export.py", "test_pitfalls.py", "test_docs.py", "test_backends.py", "test_processes.py"


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (*LONGEST, item.path.name).index(item.path.name))


@pytest.fixture(scope="session")
def shared():
    """Real data and sample files, which are kept beside the checkout because their terms bar copying them in."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_real_links(monkeypatch):
    for name, benchmark in BENCHMARKS.items():
        monkeypatch.setitem(BENCHMARKS, name, replace(benchmark, files=dict.fromkeys(benchmark.files, ())))


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POINTWEAVE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """A folder that `make(folder)` fills, once for all of the test run's processes."""
    common = tmp_path_factory.getbasetemp()
    common = common if worker_id == "master" else common.parent

    def folder_of(name, make):
        folder, is_done = common / "made_once" / name, common / f"{name}.done"
        with FileLock(common / f"{name}.lock"):
            if not is_done.exists():
                make(folder)
                is_done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def shapes(made_once):
    """Five kinds of object with parts: 8 of each in train/ and 3 in test/, of 300 points. Do not change it."""
    return made_once("shapes", lambda folder: write_shapes(folder, {"train": 8, "test": 3}, points=300))


@pytest.fixture(scope="session")
def classifier(shapes, made_once):
    """The run folder of a classifier of `shapes`."""
    settings = {"task": "classification", "model": "tcenet", "points": 128, "epochs": 30, "batch_size": 8}
    return made_once("classifier", lambda run: pw.train(shapes, out=run, **settings))


@pytest.fixture(scope="session")
def segmenter(shapes, made_once):
    """The run folder of a segmenter of `shapes`, which has categories."""
    return made_once("segmenter", lambda run: pw.train(shapes, out=run, points=128, epochs=20, batch_size=8))


@pytest.fixture(scope="session")
def held(classifier):
    """How many of the 40 training shapes a default run holds out: one of each kind, with any that look just like it."""
    count = pw.load(classifier).card.scores["validation"]["count"]
    assert 5 <= count <= 12
    return count


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `pointweave ...` in an empty folder, and give its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tries():
    """How often to repeat what could fail by chance. POINTWEAVE_TRIES=20 gives the figures in the docs."""
    return range(int(os.environ.get("POINTWEAVE_TRIES", 1)))
