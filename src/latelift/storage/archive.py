"""The file that models and policies are saved in: a zip of JSON and plain arrays, with no code.

`manifest.json` has the format's version and the SHA-256 of `content.json`. That has the kind of
object, its settings, and each array's type, shape and SHA-256. Arrays are raw little-endian bytes,
named by their SHA-256, so one that is used twice is stored once.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, NamedTuple, TypeVar

import numpy as np

from latelift.errors import Doubt, InputError
from latelift.storage.files import atomic
from latelift.types import Array, Json
from latelift.version import __version__

T = TypeVar("T")

FORMAT = 3
MOST_BYTES = 2**30  # unpacked
MANIFEST = "manifest.json"
CONTENT = "content.json"
ARRAYS = "arrays/"
_TYPES = {code: np.dtype(code) for code in ("|b1", "|u1", "|i1", "<i2", "<i4", "<i8", "<f4", "<f8")}


class Content(NamedTuple):
    """What a file holds. The `kind` is "model" or "policy"."""

    format: int
    kind: str
    settings: Json
    arrays: dict[str, Array]


class _Refusal(InputError):
    """A file that is sound, as far as it was read, but cannot be used."""


def write(
    path: str | PathLike[str], kind: str, settings: Json, arrays: Mapping[str, Array]
) -> None:
    """Save atomically: `path` keeps its earlier content unless the whole file is written."""
    index = {}
    members = {}
    for name, array in arrays.items():
        stored = np.asarray(array, array.dtype.newbyteorder("<"))
        data = stored.tobytes()
        digest = _digest(data)
        members[ARRAYS + digest] = data
        index[name] = [stored.dtype.str, stored.shape, digest]
    content = {"kind": kind, "settings": settings, "arrays": index}
    members[CONTENT] = json.dumps(content, default=_plain, indent=1).encode()
    manifest = {"product": "latelift", "format": FORMAT, "written_by": __version__}
    members[MANIFEST] = json.dumps(manifest | {"sha256": _digest(members[CONTENT])}).encode()
    if sum(map(len, members.values())) > MOST_BYTES:
        raise InputError(f"The {kind} needs more than {MOST_BYTES:,} bytes, the limit of a file.")
    with atomic(path) as unfinished, zipfile.ZipFile(unfinished, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read(path: str | PathLike[str], build: Callable[[Content], T]) -> T:
    """Rebuild a saved object from its content.

    `build` should try out what it builds: whatever it raises is reported as damage.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            format, content = _content(archive, path)
            digests = {digest for _, _, digest in content["arrays"].values()}
            blocks = {digest: _checked(archive, ARRAYS + digest, digest) for digest in digests}
        arrays = {
            name: np.frombuffer(blocks[digest], _TYPES[dtype]).reshape(shape)
            for name, (dtype, shape, digest) in content["arrays"].items()
        }
        return build(Content(format, content["kind"], content["settings"], arrays))
    except _Refusal as refusal:
        raise InputError(str(refusal)) from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    except Exception as error:  # damage can surface as any error, in any library
        raise InputError(
            f"{path} is damaged, or is not a latelift file ({type(error).__name__}: "
            f"{str(error)[:200]}). Copy it again, or save it afresh."
        ) from error


def is_archive(path: str | PathLike[str]) -> bool:
    """Whether a file is a saved object, and not a table. A workbook is a zip too."""
    if not zipfile.is_zipfile(path):
        return str(path).endswith(".latelift")
    with zipfile.ZipFile(path) as archive:
        return MANIFEST in archive.namelist()


def keyed(record: object, keys: Mapping[str, str]) -> dict[str, Any]:
    """A record's attributes under their keys in the file."""
    return {key: getattr(record, attribute) for key, attribute in keys.items()}


def named(saved: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """What `keyed` saved, by attribute."""
    return {attribute: saved[key] for key, attribute in keys.items()}


def doubt_keys(doubt: Doubt) -> dict[str, str]:
    return {"check": doubt.check, "message": doubt.message, "remedy": doubt.remedy}


def doubts(settings: Mapping[str, Json]) -> list[Doubt]:
    return [Doubt(d["check"], d["message"], d["remedy"]) for d in settings["doubts"]]


def under(folder: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Arrays renamed so that they can stand beside others."""
    return {f"{folder}/{name}": array for name, array in arrays.items()}


def within(arrays: Mapping[str, Array], folder: str) -> dict[str, Array]:
    """What `under` put in a folder."""
    start = f"{folder}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def _content(archive: zipfile.ZipFile, path: str | PathLike[str]) -> tuple[int, Json]:
    members = archive.infolist()
    if sum(member.file_size for member in members) > MOST_BYTES:
        raise _Refusal(f"{path} unpacks to more than {MOST_BYTES:,} bytes, the limit of a file.")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("unknown compression")
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["product"] != "latelift" or manifest["format"] < 1:
        raise ValueError("another product's manifest")
    if manifest["format"] > FORMAT:
        raise _Refusal(
            f"{path} has format {manifest['format']}, from a newer latelift. This release reads up "
            f"to format {FORMAT}: upgrade latelift."
        )
    return manifest["format"], json.loads(_checked(archive, CONTENT, manifest["sha256"]))


def _checked(archive: zipfile.ZipFile, name: str, digest: str) -> bytes:
    data = archive.read(name)
    if _digest(data) != digest:
        raise ValueError("a part does not match its checksum")
    return data


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _plain(value: object) -> Json:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise InputError(f"{value!r} cannot be saved. Use text or numbers for names and labels.")
