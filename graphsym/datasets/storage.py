"""Where data sets are looked for, downloaded to and cached."""

import hashlib
import importlib.util
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy
from safetensors import SafetensorError

from graphsym.errors import InputError
from graphsym.files import atomic_path

Arrays = dict[str, np.ndarray]


def cache_folder() -> Path:
    """`GRAPHSYM_CACHE`, or the user's cache folder. Data sets write nowhere else."""
    return Path(os.environ.get("GRAPHSYM_CACHE") or platformdirs.user_cache_dir("graphsym")).expanduser()


def data_folder(root: str | Path | None) -> Path:
    """`root`, or `GRAPHSYM_DATA`, or the cache folder."""
    return Path(root or os.environ.get("GRAPHSYM_DATA") or cache_folder()).expanduser()


def locate(relative: str, root: str | Path | None, fetch: Callable[[Path], None], contents: str) -> Path:
    """The folder `relative` under `root` (default `GRAPHSYM_DATA`), or else in the cache folder.

    If it is in neither, `fetch(folder)` fills a scratch folder that then moves into the cache.
    `contents` tells the user what to put there should that fail.
    """
    wanted, downloaded = data_folder(root) / relative, cache_folder() / relative
    for folder in (wanted, downloaded):
        if folder.is_dir():
            return folder
    try:
        with atomic_path(downloaded) as scratch:
            scratch.mkdir()
            fetch(scratch)
    except (OSError, InputError) as error:
        if not downloaded.is_dir():  # another process may have finished first
            raise InputError(
                f"{wanted} is missing and the download failed ({error}). Put {contents} there, "
                f"or point --data or GRAPHSYM_DATA at the folder that holds {relative}"
            ) from error
    return downloaded


def download(url: str, folder: Path) -> Path:
    """Save `url` into `folder`. Every network failure is an `OSError`."""
    import pooch

    path = folder / url.rsplit("/", 1)[-1]
    pooch.HTTPDownloader(timeout=30)(url, str(path), None)
    return path


def require_files(paths: Sequence[Path], contents: str) -> None:
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is missing; it is one of {contents}")


def cached_arrays(
    name: str, sources: Sequence[Path], options: Mapping[str, object], build: Callable[[], Arrays]
) -> Arrays:
    """`build()`, kept under a key made from the bytes of `sources` and from `options`."""
    key = hashlib.sha256(json.dumps(options, sort_keys=True).encode())
    for source in sources:
        with source.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    path = cache_folder() / "processed" / f"{name}-{key.hexdigest()[:20]}.safetensors"
    with suppress(OSError, SafetensorError):  # absent or damaged: build it again
        return safetensors.numpy.load_file(path)
    arrays = {field: np.require(array, requirements=["C", "W"]) for field, array in build().items()}
    with (
        suppress(OSError, SafetensorError),
        atomic_path(path) as scratch,
    ):  # a read-only cache only costs time
        safetensors.numpy.save_file(arrays, scratch)
    return arrays


def package_folder(package: str, remedy: str) -> Path:
    """Where a package that ships data is installed, found without importing it."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"the package {package} is not installed: {remedy}")
    return Path(spec.origin).parent
