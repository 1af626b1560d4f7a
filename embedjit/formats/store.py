"""Our own files: safetensors with a kind, a format version and a checksum. docs/formats.md has the layout."""

import contextlib
import dataclasses
import json
import mmap
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from embedjit.errors import EmbedjitError, FormatError
from embedjit.formats.files import BLOCK, COMPRESSED, PathLike, replacing
from embedjit.keys import Key

VERSION = 1
ENDING = ".safetensors"

_BLANK = b"00000000"
_BEFORE_CHECKSUM = b'"embedjit":"{\\"checksum\\": \\"'
_TYPES = {"F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8", "U8": "u1", "BOOL": "?"}


@dataclasses.dataclass(frozen=True)
class Stored:
    """An opened file. Its arrays are mapped copy-on-write: changing them never changes the file."""

    path: PathLike
    kind: str
    version: int
    details: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def require(self, condition: Any, problem: str) -> None:
        if not condition:
            raise FormatError(f"{self.path} is not a valid {self.kind} file: {problem}.")

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Turns the errors of reading unfit details into one that names the file."""
        try:
            yield
        except (KeyError, TypeError, ValueError) as error:
            self.require(False, repr(error))

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """The named array, checked, since kernels trust what they are given. None allows any length."""
        self.require(name in self.arrays, f"it has no {name}")
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(wanted in (None, found) for wanted, found in zip(shape, array.shape))
        self.require(fits and array.dtype == dtype, f"{name} is {array.dtype}{list(array.shape)}")
        return array

    def keys(self, name: str = "keys") -> list[Key]:
        keys = json.loads(self.array(name, np.uint8, None).tobytes().decode("utf-8", "surrogatepass"))
        self.require(isinstance(keys, list) and set(map(type, keys)) <= {str, int}, f"{name} is not a list of keys")
        return keys

    def labels(self) -> tuple[list[Key], list[Key], np.ndarray | None]:
        """What `pack_labels` was given."""
        words = self.keys()
        return (
            words,
            self.keys("contexts"),
            self.array("counts", np.int64, len(words)) if "counts" in self.arrays else None,
        )


def pack_labels(words: Sequence[Key], contexts: Sequence[Key], counts: np.ndarray | None) -> dict[str, np.ndarray]:
    return {"keys": pack_keys(words), "contexts": pack_keys(contexts)} | ({} if counts is None else {"counts": counts})


def pack_keys(keys: Sequence[Key]) -> np.ndarray:
    text = json.dumps(keys, ensure_ascii=False, separators=(",", ":"))
    return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)


def check_name(path: PathLike) -> None:
    if Path(path).suffix in COMPRESSED:
        raise EmbedjitError(f"{path}: a {ENDING} file is mapped when read, so it cannot be compressed.")


def save(path: PathLike, kind: str, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> None:
    check_name(path)
    # One sorted value, because safetensors orders its metadata at random.
    about = json.dumps(
        {"checksum": _BLANK.decode(), "details": details, "kind": kind, "version": VERSION}, sort_keys=True
    )
    with replacing(path) as draft:
        try:
            contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            safetensors.numpy.save_file(contiguous, draft, {"embedjit": about})
        except safetensors.SafetensorError as error:
            raise OSError(None, str(error)) from error
        with open(draft, "rb+") as file:
            position, checksum = _checksum(file)
            file.seek(position)
            file.write(checksum)


def _checksum(file: Any) -> tuple[int, bytes]:
    """Where the checksum stands, and the CRC-32 of the whole file with those eight digits blank."""
    file.seek(0)
    block = file.read(BLOCK)
    position = block.find(_BEFORE_CHECKSUM) + len(_BEFORE_CHECKSUM)
    checksum = zlib.crc32(block[:position] + _BLANK + block[position + len(_BLANK) :])
    while block := file.read(BLOCK):
        checksum = zlib.crc32(block, checksum)
    return position, b"%08x" % checksum


def is_stored(path: PathLike) -> bool:
    """Whether the file is, by its name or its first bytes, a safetensors file."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return os.fspath(path).endswith(ENDING) or file.read(10)[4:] == b'\0\0\0\0{"'


def kind_of(path: PathLike) -> str | None:
    """What one of our files holds, from its header alone; None for any other file."""
    return _about(path)["kind"] if is_stored(path) else None


def _about(path: PathLike) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["embedjit"])
        kind, version = str(about["kind"]), int(about["version"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FormatError(
            f"{path} is damaged, or was not written by embedjit ({error}). Pickles, such as gensim's own files, are "
            "never opened: export those with save_word2vec_format."
        ) from None
    if version > VERSION:
        raise FormatError(f"{path} has format version {version}, and this embedjit reads up to {VERSION}. Upgrade it.")
    return about | {"kind": kind, "version": version}


def load(path: PathLike, *kinds: str) -> Stored:
    """Opens a file of one of `kinds` (of any kind, if none is named), having verified every byte."""
    with open(path, "rb") as file:
        about = _about(path)
        if _checksum(file)[1].decode() != about.get("checksum"):
            raise FormatError(f"{path} is damaged: its checksum does not match. Restore it from a copy.")
        if kinds and about["kind"] not in kinds:
            raise FormatError(f"{path} holds {about['kind']} data, but this needs {' or '.join(kinds)} data.")
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    # safetensors has validated this header, but would copy the arrays.
    start = 8 + int.from_bytes(memory[:8], "little")
    data = np.frombuffer(memory, np.uint8, offset=start)
    arrays = {
        name: data[slice(*entry["data_offsets"])].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(memory[8:start]).items()
        if entry.get("dtype") in _TYPES
    }
    return Stored(path, about["kind"], about["version"], about["details"], arrays)
