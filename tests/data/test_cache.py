import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import pointweave as pw
from pointweave.config import Preprocessing
from pointweave.data.cache import Cache
from pointweave.data.dataset import open_dataset
from pointweave.data.samples import Store


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("POINTWEAVE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def loaded(shapes, tmp_path, folder):
    dataset = open_dataset(shutil.copytree(shapes / "test/mug", tmp_path / "data"))
    with Store(dataset, Preprocessing(points=32), None) as store:
        [first, *_], _ = store.load(dataset.entries)
        yield store, first, store.subset(first)[0]


def test_several_writers_share_a_new_cache(folder):
    def fill(_):
        for number in range(50):
            Cache(Path(), number % 5).put(number, b"record %d" % number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(4)))
    assert [Cache(Path(), number % 5).get(number) for number in range(50)] == [b"record %d" % n for n in range(50)]


def test_inspecting_changed_files_leaves_a_run_its_own_pools(loaded, command):
    store, sample, pool = loaded
    sample.entry.path.write_bytes(sample.entry.path.with_stem("mug_001").read_bytes())
    assert command("inspect", sample.entry.path.parent)[0] == 0
    assert torch.equal(store.subset(sample)[0], pool)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(bytes(file.stat().st_size))])
def test_a_record_that_is_lost_is_worked_out_again(loaded, folder, damage):
    store, sample, pool = loaded
    for file in folder.glob("subsets/*/*"):
        damage(file)
    assert torch.equal(store.subset(sample)[0], pool)


def test_a_file_that_changes_once_its_record_is_lost_is_named(loaded, folder):
    store, sample, _ = loaded
    shutil.rmtree(folder)
    sample.entry.path.write_text("ply")
    with pytest.raises(pw.PointweaveError, match=r"mug_000\.ply: has changed"):
        store.subset(sample)


def test_a_folder_that_cannot_be_written_is_done_without(folder, monkeypatch):
    Cache(Path(), 0).close()
    write = Path.write_bytes

    def refusing(path, content):
        if path.is_relative_to(folder):
            raise PermissionError
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", refusing)
    cache = Cache(Path(), 0)
    cache.put("key", b"record")
    assert cache.get("key") == b"record"
    cache.close()


def test_what_is_unused_for_a_month_is_removed(folder):
    Cache(Path(), "old").put("key", b"record")
    for path in folder.glob("subsets/**/*"):
        os.utime(path, (time.time() - 40 * 24 * 3600,) * 2)
    Cache(Path(), "new")
    assert len(list(folder.glob("subsets/*"))) == 1
