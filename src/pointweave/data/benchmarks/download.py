"""Fetching a benchmark into the cache. A file or folder gets its name there only once it is whole."""

import logging
import shutil
import stat
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath

import pooch
import requests
from filelock import FileLock, Timeout

from pointweave.data.benchmarks.catalogue import Benchmark, Mirror
from pointweave.data.cache import cache_folder
from pointweave.errors import PointweaveError, blaming
from pointweave.io.limits import check_size
from pointweave.terminal import progress_bar, say, track

_TIMEOUT_SECONDS = 30
_MOST_FILES = 200_000


def fetch(benchmark: Benchmark, progress: bool) -> Path:
    """The benchmark's folder in the cache, downloaded if need be."""
    folder = cache_folder() / "benchmarks" / benchmark.folder

    def missing() -> dict[Path, tuple[Mirror, ...]]:
        return {folder / path: mirrors for path, mirrors in benchmark.files.items() if not (folder / path).exists()}

    with blaming(f"the cache {folder} (POINTWEAVE_CACHE moves it)"):
        if not missing():  # No lock is needed, so the cache may be read-only.
            return folder
        if unchecked := [str(path) for path, mirrors in missing().items() if not mirrors]:
            raise PointweaveError(
                f"{benchmark.name} is not downloaded, as no checksum is known for it. Get its files from "
                f"{benchmark.homepage}, and give FOLDER:{benchmark.name} in place of the name, or put them at\n  "
                + "\n  ".join(unchecked)
            )
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if progress:
                say(f"Waiting for another process to download {benchmark.name}.")
            lock.acquire()
        try:
            if wanted := missing():
                say(benchmark.notice)
                say(f"Downloading it to {folder}")
            for target, mirrors in wanted.items():
                _from_any_mirror(benchmark, mirrors, folder / ".partial", target, progress)
        finally:
            lock.release()
    return folder


def _from_any_mirror(
    benchmark: Benchmark, mirrors: tuple[Mirror, ...], staging: Path, target: Path, progress: bool
) -> None:
    pooch.get_logger().setLevel(logging.WARNING)
    causes = []
    for url, checksum in mirrors:
        with suppress(FileNotFoundError):
            shutil.rmtree(staging)  # A killed process leaves it behind.
        try:
            downloader = partial(_transfer, progress=progress)
            made = Path(pooch.retrieve(url, checksum, "download", staging, downloader=downloader))
            if url.endswith(".zip"):
                made = _unpack(made, staging / "unpacked", progress)
            target.parent.mkdir(exist_ok=True)
            made.rename(target)
            return
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            causes.append(f"  {url}: {_cause(error)}")
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    advice = f"To use a local copy, give its unpacked folder in place of the name. See {benchmark.homepage}"
    raise PointweaveError("\n".join([f"{benchmark.name} could not be downloaded:", *causes, advice]))


def _transfer(url: str, destination: str, _pooch: object, *, progress: bool) -> None:
    """A downloader for pooch, whose own has no size limit."""
    with (
        requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response,
        Path(destination).open("wb") as file,
        progress_bar(progress) as bar,
    ):
        response.raise_for_status()
        task = bar.add_task("Downloading", total=check_size(int(response.headers.get("content-length", 0))) or None)
        for chunk in response.iter_content(2**18):
            file.write(chunk)
            bar.update(task, completed=check_size(file.tell()))


def _cause(error: BaseException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut short"
    if isinstance(error, requests.RequestException):
        while error.__context__:  # The innermost is the system's own, such as "Connection refused".
            error = error.__context__
    return getattr(error, "strerror", None) or str(error)


def _unpack(archive: Path, folder: Path, progress: bool) -> Path:
    with zipfile.ZipFile(archive) as packed:
        members = packed.infolist()
        if len(members) > _MOST_FILES:
            raise ValueError(f"holds {len(members):,} files, and the limit is {_MOST_FILES:,}")
        check_size(sum(member.file_size for member in members))  # No member unpacks to more than it declares.
        for member in members:
            path = PureWindowsPath(member.filename)  # It knows both separators, and drives.
            if path.anchor or ".." in path.parts:
                raise ValueError(f"holds {member.filename!r}, which lies outside its folder")
            if stat.S_ISLNK(member.external_attr >> 16):
                raise ValueError(f"holds {member.filename!r}, which is a link")
        for member in track(members, "Unpacking", progress):
            packed.extract(member, folder)
    return folder
