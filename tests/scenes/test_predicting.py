import errno
import json
import resource
import signal
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
from pyproj import CRS

import pointweave as pw
from pointweave.config import Vocabulary
from pointweave.data.landscapes import landscape, write_tile
from pointweave.inference.scenes import files
from pointweave.inference.scenes.relabelling import Saving
from pointweave.io import limits
from pointweave.io.atomic import name_mark
from pointweave.io.formats.las import records
from pointweave.sampling.scenes import patches


@pytest.fixture(scope="module")
def usual(model, village):
    return model.predict(village[0])


def outputs_of(command, *arguments):
    status, out, error = command("predict", *arguments, "--json")
    assert status == 0, error
    return {Path(line["file"]): Path(line["output"]) for line in map(json.loads, out.splitlines())}


def test_labels_do_not_depend_on_order_or_origin(model, village, usual):
    order = np.random.default_rng(0).permutation(len(village[0]))
    moved = model.predict(village[0][order] + [654_321.12, 7_654_321.98, -321.5])
    assert np.array_equal(moved.labels, usual.labels[order])
    np.testing.assert_allclose(moved.confidence, usual.confidence[order], atol=1e-3)


def test_labels_hardly_depend_on_heading_or_unit(model, village, usual, tmp_path):
    turned = village[0] @ np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
    assert (model.predict(turned).labels == usual.labels).mean() > 0.98
    assert (model.predict(village[0][:, [0, 2, 1]] * [1, 1, -1], up="y").labels == usual.labels).all()
    write_tile(tmp_path / "feet.las", village[0] / 0.3048, village[1])
    las = laspy.read(tmp_path / "feet.las")
    las.header.add_crs(CRS("EPSG:2222"))
    las.write(tmp_path / "feet.las")
    assert (model.predict(tmp_path / "feet.las").labels == usual.labels).mean() > 0.995


def test_far_strays_and_rows_that_are_no_points_do_no_harm(model, village, usual):
    odd = np.array([[1e12, 0, 0], [np.nan, 0, 0], [5e4, 5e4, 0], [30, 30, 3e4]])
    labels = model.predict(np.concatenate([village[0], odd])).labels
    assert labels[-4:-2].tolist() == [-1, -1] and (labels[:-4] == usual.labels).mean() > 0.999
    assert len(model.predict(village[0][:1]).labels) == 1


@pytest.mark.parametrize(("version", "point_format", "suffix"), [("1.2", 3, ".las"), ("1.4", 7, ".laz")])
def test_a_las_output_keeps_everything(command, run, village, usual, version, point_format, suffix):
    random = np.random.default_rng(0)
    las = laspy.LasData(laspy.LasHeader(version=version, point_format=point_format))
    las.header.vlrs.append(laspy.VLR("theirs", 7, "", b"kept"))
    las.add_extra_dims([laspy.ExtraBytesParams("confidence", "u1"), laspy.ExtraBytesParams("depth", "f8")])
    las.xyz = village[0]
    for name in "intensity", "red", "gps_time", "confidence", "depth", "user_data":
        las[name] = random.integers(200, size=len(las))
    las.synthetic = random.integers(2, size=len(las))
    las.classification = former = np.append([7, 18, 2, 9, 17], np.zeros(len(las) - 5, int))
    las.withheld = np.arange(len(las)) == 2
    las.write(f"a{suffix}")
    [output] = outputs_of(command, run, f"a{suffix}", "--keep", "Water,17").values()
    written = laspy.read(output)
    assert output.suffix == suffix and written.header.vlrs.get_by_id("theirs")[0].record_data == b"kept"
    for name in set(las.point_format.dimension_names) - {"classification", "confidence"}:
        assert np.array_equal(written[name], las[name]), name
    assert np.array_equal(written.original_confidence, las.confidence)
    assert np.array_equal(written.original_classification, former)
    assert np.array_equal(written.classification[:5], former[:5]) and not np.any(written.confidence[:5])
    assert (written.classification[5:] == usual.labels[5:]).mean() > 0.995
    assert np.median(np.abs(written.confidence - usual.confidence)) < 0.003


def test_only_the_unclassified_are_filled_in_and_ids_can_be_chosen(command, run, village, usual, classes_in):
    former = np.arange(len(village[0])) % 3 * 11 % 21
    write_tile(Path("a.laz"), village[0], former)
    [output] = outputs_of(command, run, "a.laz", "--only-unclassified", "--ids", "Building=64").values()
    wanted = np.where(former == 11, 11, np.where(usual.labels == 6, 64, usual.labels))
    assert np.array_equal(classes_in(output), wanted)


def test_labels_that_a_program_corrects_are_saved_and_count_as_truth(model, village, classes_in, tmp_path):
    result = model.predict(village[0])
    result.labels[:100] = 9
    result.save(tmp_path / "a.laz")
    assert np.array_equal(classes_in(tmp_path / "a.laz"), result.labels)
    assert model.evaluate(tmp_path / "a.laz", progress=False)["class_iou"]["water"] == 0


def test_a_tile_of_nothing_but_noise_keeps_it(model, village, tmp_path):
    write_tile(tmp_path / "a.las", village[0][:50], np.full(50, 7))
    assert model.predict(tmp_path / "a.las").labels.tolist() == [7] * 50


def test_keeping_a_class_by_name_keeps_the_ids_merged_into_it():
    saving = Saving(Vocabulary(labels=(2, 5), names=("soil", "plant")), ("Plant", "bridge"), aliases={3: 5, 9: -1})
    assert np.flatnonzero(saving.is_kept(np.arange(32), True, "a.las")).tolist() == [3, 5, 17]
    with pytest.raises(pw.PointweaveError, match="--keep pond names no class"):
        replace(saving, keep=("pond",)).is_kept(np.arange(32), True, "a.las")


def test_words_and_large_ids_are_mapped_or_refused_by_name():
    saving = Saving(Vocabulary(labels=("Ground", "pole", "vegetation"), names=("Ground", "pole", "vegetation")))
    with pytest.raises(pw.PointweaveError, match=r"pole would need another.*--ids 'pole=23'"):
        saving.las_ids(255, "a.las")
    assert replace(saving, ids={"pole": 64}).las_ids(255, "a.las").tolist() == [2, 64, 5]
    with pytest.raises(pw.PointweaveError, match=r"a\.las: its point format holds classes 0 to 31, and pole"):
        replace(saving, ids={"pole": 64}).las_ids(31, "a.las")


def test_other_formats_get_a_label_and_can_become_las(command, run, village, usual, classes_in):
    np.savetxt("a.csv", village[0], "%.2f", ",", header="x,y,z", comments="")
    [output] = outputs_of(command, run, "a.csv").values()
    assert np.array_equal(pw.read(output).labels, usual.labels)
    assert list(outputs_of(command, run, "a.csv").values()) == [output]
    [as_las] = outputs_of(command, run, "a.csv", "--format", "laz").values()
    usual.save("b.las")
    assert np.array_equal(classes_in(as_las), usual.labels) and np.array_equal(classes_in("b.las"), usual.labels)
    for path in output, as_las:
        status, _, error = command("eval", run, path)
        assert status == 1 and "was written by predict" in error


def test_a_shuffled_file_streams_in_chunks_and_blocks_past_the_limit(
    model, village, usual, classes_in, tmp_path, monkeypatch
):
    write_tile(tmp_path / "a.laz", *village)
    monkeypatch.setattr(records, "CHUNK", 5000)
    monkeypatch.setattr(limits, "MAX_POINTS", 6000)
    [(_, result)] = model.predict_files(tmp_path / "a.laz", tmp_path / "chunks")
    assert np.array_equal(classes_in(result.output), usual.labels)
    monkeypatch.setattr(patches, "_BLOCK_POINTS", 3000)
    assert (model.predict(tmp_path / "a.laz").labels == usual.labels).mean() > 0.997


def test_several_processes_decode_what_one_does_and_notice_damage(village, tmp_path, monkeypatch):
    write_tile(path := tmp_path / "a.laz", *village)
    monkeypatch.setattr(records, "CHUNK", 5000)
    assert np.array_equal(*(np.concatenate(list(records.record_chunks(path, count))) for count in (1, 2)))
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(ValueError, match="cut short or damaged"):
        list(records.record_chunks(path, 2))


def quarters(folder, points, classes):
    parts = (points[:, 0] > 29) + 2 * (points[:, 1] > 37)
    for part in range(4):
        write_tile(Path(folder, f"{part}.laz"), points[parts == part], classes[parts == part])
    return parts


def test_four_files_get_the_labels_of_the_whole(command, run, village, usual, classes_in):
    parts = quarters("tiles", *village)
    outputs, found = outputs_of(command, run, "tiles"), np.empty_like(usual.labels)
    confidence = np.empty_like(usual.confidence)
    for part in range(4):
        found[parts == part] = classes_in(output := outputs[Path(f"tiles/{part}.laz")])
        confidence[parts == part] = laspy.read(output).confidence
    is_near_a_cut = (np.abs(village[0][:, :2] - [29, 37]) < 2).any(1)
    assert (found == usual.labels)[is_near_a_cut].mean() > 0.997
    assert np.quantile(np.abs(confidence - usual.confidence)[is_near_a_cut], 0.99) < 0.03


def test_two_dates_of_one_place_are_never_mixed(model, village, tmp_path):
    quarters(tmp_path / "before", *village)
    quarters(tmp_path / "after", *landscape(8, 64))
    before, after = (sorted((tmp_path / name).iterdir()) for name in ("before", "after"))
    for together, alone in zip(model.predict(before + after), model.predict(before), strict=False):
        assert np.array_equal(together.confidence, alone.confidence)
    # In one folder, nothing tells which tiles belong together.
    mixed = [*before, after[0].rename(tmp_path / "before/again.laz")]
    assert np.array_equal(model.predict(mixed)[0].confidence, model.predict(before[0]).confidence)


def test_finished_tiles_are_not_redone_and_a_bad_one_stops_nothing(command, run, village, monkeypatch):
    quarters("tiles", *village)
    first = outputs_of(command, run, "tiles")
    done, real = [], files._label_file
    monkeypatch.setattr(files, "_label_file", lambda tile, *rest: done.append(tile.scan.name) or real(tile, *rest))
    # As a command that was killed leaves things.
    (lost := first[Path("tiles/1.laz")]).unlink()
    for name in f".{name_mark(lost)}.taken", f".{name_mark(lost)}0123abcd.tmp.laz":
        lost.with_name(name).touch()
    Path("tiles/0.laz").touch()
    assert outputs_of(command, run, "tiles") == first and done == ["tiles/1.laz"]
    assert sorted(lost.parent.iterdir()) == sorted(first.values())

    Path("tiles/bad.laz").write_bytes(Path("tiles/2.laz").read_bytes()[:3000])
    write_tile(Path("tiles/3.laz"), village[0][:99] + 500, village[1][:99])
    status, out, error = command("predict", run, "tiles", "--overwrite")
    assert status == 1 and "bad.laz: is cut short" in error and out.count("finished before") == 3
    assert done[1:] == ["tiles/3.laz"] and sorted(lost.parent.iterdir()) == sorted(first.values())
    assert outputs_of(command, run, "tiles/3.laz", "--keep", "2").popitem()[1].name == "3_labelled_2.laz"


@pytest.mark.parametrize("full", ["temporary", "output"])
def test_a_full_disk_leaves_no_partial_tile(model, village, tmp_path, monkeypatch, full):
    write_tile(tmp_path / "a.laz", *village)
    _, most = usual_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    name = "_label_file" if full == "temporary" else "write_classified"
    module = files if full == "temporary" else pytest.importorskip("pointweave.io.formats.las.classifying")
    real = getattr(module, name)

    def with_little_room(*arguments):
        if full == "output":
            arguments = *arguments[:2], list(arguments[2]), arguments[3]
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, most))
        try:
            return real(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual_limits)

    monkeypatch.setattr(module, name, with_little_room)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    [(_, error)] = model.predict_files(tmp_path / "a.laz", tmp_path / "out", temp_dir=tmp_path / "temp")
    assert error.__cause__.errno == errno.EFBIG and ("--temp-dir" in str(error)) == (full == "temporary")
    assert not [*(tmp_path / "out").iterdir(), *(tmp_path / "temp").iterdir()]


def test_a_cluster_gives_the_outputs_of_one_process(command, run, village):
    distributed = pytest.importorskip("distributed")
    quarters("tiles", *village)
    alone = outputs_of(command, run, "tiles", "--out", "alone")
    on_loopback = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **on_loopback) as cluster:
        shared = outputs_of(command, run, "tiles", "--out", "shared", "--scheduler", cluster.scheduler_address)
    assert len(shared) == 4 and all(shared[file].read_bytes() == alone[file].read_bytes() for file in alone)
