"""The file format of Moments, which docs/saving.md describes."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .system import replacing
from .versions import FORMAT_VERSION, require_known

T = TypeVar("T")

_FORMAT = "gramfit.Moments"


# These are kept as JSON, and all else as arrays.
_HEADER = (
    "basis",
    "precision",
    "names",
    "target_names",
    "flat",
    "dated",
    "default_basis",
    "dropped",
    "seen",
    "formula",
)


def _listed(value: Any) -> Any:
    if callable(value):
        raise ValueError(
            "the basis holds a Custom function, which a file cannot; pickle it instead"
        )
    return value.tolist()


def write(path: str | os.PathLike[str], state: dict[str, Any]) -> None:
    text = json.dumps({name: state[name] for name in _HEADER}, default=_listed)
    arrays = {name: value for name, value in state.items() if name not in _HEADER}
    with replacing(path) as file:
        np.savez(file, format=_FORMAT, version=FORMAT_VERSION, header=text, **arrays)


def _member(archive: zipfile.ZipFile, name: str, file_size: int) -> NDArray[Any]:
    """Unlike numpy.load, allocate what the file holds and not what its headers claim."""
    info = archive.getinfo(f"{name}.npy")
    if info.compress_type != zipfile.ZIP_STORED or info.compress_size > file_size:
        raise ValueError(f"{name!r} is compressed, or claims more bytes than the file has")
    stream = io.BytesIO(archive.read(info))
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "fiU":
        raise ValueError(f"{name!r} has dtype {dtype}")
    return np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if fortran else "C")


def read_file(path: str | os.PathLike[str], restore: Callable[[dict[str, Any]], T]) -> T:
    foreign = ValueError(f"{path} is not a gramfit Moments file; give one that Moments.save wrote")
    with Path(path).open("rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        size = os.fstat(file.fileno()).st_size
        version = FORMAT_VERSION
        try:
            with zipfile.ZipFile(file) as archive:
                names = {name.removesuffix(".npy") for name in archive.namelist()}
                if "format" not in names or _member(archive, "format", size).tolist() != _FORMAT:
                    raise foreign
                version = int(_member(archive, "version", size).item())
                require_known(version, str(path))
                fields = {name: _member(archive, name, size) for name in names}
            header = json.loads(fields["header"].item())
            plain = {name: v if v.ndim == 2 else v.tolist() for name, v in fields.items()}
            return restore(plain | header)
        except Exception as error:  # Damaged bytes can trip any of the parsers in any way.
            if error is foreign or version > FORMAT_VERSION:
                raise
            raise ValueError(
                f"{path} is truncated or damaged ({error}); restore it from a copy"
            ) from error
