"""The container of every file: a ZIP archive of a JSON manifest and NumPy arrays, sealed by a checksum."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from staticad.ir import Array
from staticad.runtime.saving import limits

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]

VERSION = 1
ARRAY_KINDS = "biuf"
_MANIFEST = "manifest.json"
_SEAL, _DIGITS = b"staticad-sha256:", 64
_ARRAY_START = b"\x93NUMPY\x01\x00"
_ARRAY_HEADER = re.compile(
    rf"\{{'descr': '([<|][{ARRAY_KINDS}]\d\d?)', 'fortran_order': False, 'shape': \(([\d, ]*)\), \}} *\n".encode()
)


def with_suffix(prefix: PathLike, suffix: str) -> Path:
    """The file that `prefix` names, which may have the suffix already."""
    name = os.fspath(prefix)
    if not os.path.basename(name):
        raise ValueError(f"the path must end in the name of a file, as in 'directory/model', got {name!r}")
    return Path(name.removesuffix(suffix) + suffix)


def write(path: PathLike, format: str, content: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Replace the file at `path` at once, or not at all."""
    manifest = json.dumps({"format": format, "version": VERSION, **content}, allow_nan=False, separators=(",", ":"))
    limits.MANIFEST.check(len(manifest))
    with _replacing(Path(path).resolve()) as file:  # Resolved, so that a link is written through.
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = _SEAL + bytes(_DIGITS)
            # A bare ZipInfo has a fixed date, so equal contents give equal files.
            archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
            for name, array in arrays.items():
                plain = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=plain.nbytes > 2**30) as member:
                    np.lib.format.write_array(member, plain, (1, 0), allow_pickle=False)
        digest = _digest(file, file.seek(-_DIGITS, os.SEEK_END))
        file.seek(-_DIGITS, os.SEEK_END)
        file.write(digest)


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.parent / f".staticad-{os.urandom(8).hex()}.tmp"
    try:
        with draft.open("x+b") as file:
            with contextlib.suppress(OSError):  # There may be no old file, or no modes on this file system.
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _digest(file: IO[bytes], length: int) -> bytes:
    digest, step = hashlib.sha256(), 1 << 20
    file.seek(0)
    for start in range(0, length, step):
        digest.update(file.read(min(step, length - start)))
    return digest.hexdigest().encode()


@contextlib.contextmanager
def reading(path: PathLike, format: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """The content and the arrays of a file. Whatever goes wrong in the `with` block is blamed on the file."""
    with Path(path).open("rb") as file:
        try:
            size = _verified_size(file)
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                # With these two, reading each member once takes no more memory than the file has bytes.
                if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                    raise ValueError("a member of the archive is compressed")
                if sum(member.file_size for member in members) > size:
                    raise ValueError("the members of the archive claim more bytes than the file has")
                yield _content(archive, format), Arrays(archive)
        except MemoryError:
            raise
        except Exception as error:  # Ops meet attributes here that no caller could give, and may raise anything.
            raise ValueError(f"cannot load {os.fspath(path)}: {cause(error)}") from error


def cause(error: Exception) -> str:
    text = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    return text if len(text) < 1000 else f"{text[:1000]}..."


def _verified_size(file: IO[bytes]) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - len(_SEAL) - _DIGITS, 0))
    seal, digest = file.read(len(_SEAL)), file.read(_DIGITS)
    if seal != _SEAL:
        raise ValueError("it does not end in a checksum, so it is truncated or was not written by staticad")
    if digest != _digest(file, size - _DIGITS):
        raise ValueError("its checksum does not match, so it was altered or damaged after it was saved")
    return size


def _content(archive: zipfile.ZipFile, format: str) -> dict[str, Any]:
    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not JSON")

    limits.MANIFEST.check(archive.getinfo(_MANIFEST).file_size)
    try:
        manifest = typed(json.loads(archive.read(_MANIFEST), parse_constant=refuse), dict, "the manifest")
    except RecursionError:
        raise ValueError("the manifest is nested too deeply") from None
    if (found := manifest.pop("format", None)) != format:
        raise ValueError(f"its format is {found!r}, but this function reads {format!r}")
    version = typed(manifest.pop("version", None), int, "the version")
    if not 1 <= version <= VERSION:
        raise ValueError(f"it has format version {version}, but this staticad reads up to {VERSION}; upgrade staticad")
    return manifest


def typed(value: Any, kind: type[T], what: str) -> T:
    """`value`, a part of a manifest, which must be of exactly this `kind`."""
    if type(value) is not kind:
        raise ValueError(f"{what} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def fields(value: Any, what: str, required: Mapping[str, type], **optional: type) -> dict[str, Any]:
    """`value`, a JSON object with these fields and no others."""
    kinds = {**required, **optional}
    for key in (*required, *typed(value, dict, what)):
        if key not in value or key not in kinds:
            raise ValueError(f"{what} {'has the unknown' if key in value else 'lacks the'} field {key!r}")
        typed(value[key], kinds[key], f"the field {key!r}")
    return dict(value)


class Arrays:
    """The arrays of an archive. Each can be taken once."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._left = archive, set(archive.namelist())

    def take(self, name: str) -> Array:
        if f"{name}.npy" not in self._left:
            raise ValueError(f"the array {name!r} is missing, or is used twice")
        self._left.remove(f"{name}.npy")
        # NumPy's own reader would evaluate the header, and allocate what that claims.
        data, first = self._archive.read(f"{name}.npy"), len(_ARRAY_START) + 2
        start = first + int.from_bytes(data[first - 2 : first], "little")
        header = _ARRAY_HEADER.fullmatch(data, first, start)
        if not data.startswith(_ARRAY_START) or header is None:
            raise ValueError(f"{name!r} is not a plain array of real numbers")
        dtype, shape = np.dtype(header[1].decode()), [int(n) for n in re.findall(rb"\d+", header[2])]
        if math.prod(shape) * dtype.itemsize != len(data) - start:
            raise ValueError(f"the array {name!r} does not have the bytes that its shape needs")
        array = np.frombuffer(data, dtype, offset=start).reshape(shape)
        if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
            raise ValueError(f"the array {name!r} has bools that are neither 0 nor 1")
        return array.astype(dtype.newbyteorder("="))
