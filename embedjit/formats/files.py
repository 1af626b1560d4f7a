"""Opening files: compressed or not to read, atomically to write."""

import codecs
import contextlib
import io
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from embedjit.errors import EmbedjitError, FormatError

PathLike = str | os.PathLike[str]

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet")
BLOCK = 2**20


def ending(path: PathLike) -> str:
    """The ending that names the format: ".txt" for both a.txt and a.TXT.gz."""
    path = Path(os.fspath(path).lower())
    return (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix


def table_format(path: PathLike) -> str | None:
    format = ending(path)[1:].replace("ndjson", "jsonl")
    return format if format in TABLE_FORMATS else None


def list_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files named, with each folder replaced by the files under it, by name, hidden ones aside."""
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if path.is_dir():
            inside = [file for file in sorted(path.rglob("*")) if not file.is_dir()]
            shown = [file for file in inside if not any(part.startswith(".") for part in file.relative_to(path).parts)]
            if not shown:
                raise EmbedjitError(f"The folder {path} holds no files.")
            files += shown
        elif str(path) == "-" or path.stat():
            files.append(path)
    return files


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    """The bytes of a file, decompressed; "-" is standard input."""
    from xopen import xopen

    with contextlib.ExitStack() as stack:
        yield stack.enter_context(xopen(sys.stdin.buffer if str(path) == "-" else path, "rb", threads=0))


def read_block(file: BinaryIO, path: PathLike, size: int = BLOCK) -> bytes:
    try:
        return file.read(size)
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise FormatError(f"{path} cannot be read to its end; it may be cut short or damaged: {error}") from error


def text_blocks(path: PathLike, encoding: str = "utf-8-sig", errors: str = "strict") -> Iterator[str]:
    """The text of a file in pieces, with every kind of line end as a newline."""
    try:
        b"a".decode(encoding, "ignore")
        codecs.lookup_error(errors)
    except LookupError as error:
        raise EmbedjitError(f"{error}. Use a name that Python's codecs know.") from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
    line, at_start, data = 1, True, b"?"
    with reading(path) as file:
        while data:
            data = read_block(file, path)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                raise _undecodable(path, line, encoding, error) from None
            if at_start and "\0" in text[:512]:
                raise FormatError(f"{path} starts with NUL bytes, so it is not {encoding} text. {_SET_ENCODING}")
            line, at_start = line + text.count("\n"), False
            yield text


def split_lines(pieces: Iterable[str]) -> Iterator[str]:
    open_line: list[str] = []
    for piece in pieces:
        *whole, rest = piece.split("\n")
        if whole:
            whole[0], open_line = "".join([*open_line, whole[0]]), []
            yield from whole
        open_line.append(rest)
    yield "".join(open_line)


def text_lines(path: PathLike, encoding: str = "utf-8-sig") -> list[str]:
    """All lines of a small file."""
    return list(split_lines(text_blocks(path, encoding)))


_SET_ENCODING = "If it is text, name its encoding with --encoding (encoding=), such as cp1252, utf-16 or gb18030."


def _undecodable(path: PathLike, line: int, encoding: str, error: UnicodeError) -> FormatError:
    problem = str(error)
    if isinstance(error, UnicodeDecodeError):
        before = error.object[: error.start].decode(encoding, "replace")
        line += before.replace("\r\n", "\n").replace("\r", "\n").count("\n")
        problem = f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}"
    return FormatError(f"{path}, line {line}: {problem}. {_SET_ENCODING}")


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuses, before any long work, an output that cannot be written or that would replace an input."""
    target = Path(os.path.realpath(path))
    if str(path) == "-":
        raise EmbedjitError("The output must be a file; '-' only stands for standard input.")
    if target.is_dir():
        raise EmbedjitError(f"The output {path} is a folder. Name a file.")
    for source in inputs:
        if os.path.realpath(source) == str(target) or (target.exists() and _same_file(source, target)):
            raise EmbedjitError(f"The output {path} is also an input. Choose another name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise EmbedjitError(f"Cannot write {path}: it is read-only.")
    if not _is_device(path):
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise EmbedjitError(f"Cannot write {path} in the folder {target.parent}: {error.strerror}.") from None


def _same_file(source: PathLike, target: Path) -> bool:
    if str(source) != "-":
        return os.path.exists(source) and target.samefile(source)
    try:
        return os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat()) and target.is_file()
    except (OSError, ValueError):  # Standard input is not a real file.
        return False


def _is_device(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a draft to fill. It takes the place of `path` when complete, so `path` is always whole."""
    target = Path(os.path.realpath(path))
    folder = Path(tempfile.gettempdir()) if _is_device(path) else target.parent
    # A folder of its own also catches any temporary file that a library makes beside the draft.
    workspace = folder / f".{target.name[:100]}.{os.getpid()}-{secrets.token_hex(4)}.draft"
    draft = workspace / target.name
    try:
        _remove_abandoned_drafts(folder, target.name[:100])
        workspace.mkdir()
        draft.touch()
        mode = (target if target.is_file() else draft).stat().st_mode
        yield draft
        with open(draft, "rb+") as file:
            if _is_device(path):
                with open(path, "wb") as device:
                    shutil.copyfileobj(file, device)
                return
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        kept = " The earlier file is unchanged." if target.is_file() else ""
        raise OSError(error.errno, f"Could not write {path}: {error.strerror or error}.{kept}") from error
    finally:
        shutil.rmtree(workspace, ignore_errors=True)


def _remove_abandoned_drafts(folder: Path, name: str) -> None:
    """A killed process cannot clean up, so the next write to the same file does."""
    for entry in folder.glob(".*.draft"):
        owner = entry.name.removeprefix(f".{name}.").partition("-")[0]
        if owner.isdigit():
            import psutil

            if not psutil.pid_exists(int(owner)):
                shutil.rmtree(entry, ignore_errors=True)


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write bytes to, atomically, compressed if its name says so."""
    from xopen import xopen

    with replacing(path) as draft, xopen(draft, "wb", threads=0) as file:
        yield file


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    with writing(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
