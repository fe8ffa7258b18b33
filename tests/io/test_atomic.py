import pytest

from pointweave.io.atomic import atomic_path


def test_the_file_appears_only_at_the_end_with_ordinary_permissions(tmp_path):
    (tmp_path / "ordinary").touch()
    with atomic_path(tmp_path / "a.bin") as temporary:
        temporary.write_text("new")
        temporary.chmod(0o600)
        assert not (tmp_path / "a.bin").exists()
    assert (tmp_path / "a.bin").read_text() == "new"
    assert (tmp_path / "a.bin").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_an_interruption_leaves_only_the_old_file(tmp_path):
    (tmp_path / "a.bin").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.bin") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
