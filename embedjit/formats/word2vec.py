"""word2vec's text and binary formats, and their kin: GloVe's text without a header, and fastText's .vec."""

import codecs
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from embedjit.errors import EmbedjitError, FormatError
from embedjit.formats.files import PathLike, read_block, reading, text_lines, writing
from embedjit.keys import Key, preview
from embedjit.limits import MAX_TOKEN_LENGTH
from embedjit.threads import in_threads, slices, usable_cores

_BLOCK = 2**22  # bytes; also the smallest text that repays importing Numba
_LONGEST_RECORD = 4 * MAX_TOKEN_LENGTH + 2**24
_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(\r?\n|\r|$)")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_LINE_END = re.compile(rb"\r\n?")
_UNWRITABLE = re.compile("[ \n\r\ud800-\udfff]")

Decoder = Callable[[bytes, int], str]
Rows = tuple[list[Key], np.ndarray]


def spell_keys(keys: Sequence[Key]) -> list[bytes]:
    """The keys as written, refusing any that would not read back as they are."""
    texts = list(map(str, keys))
    if not all(texts) or _UNWRITABLE.search("".join(texts)):
        unfit = [text for text in texts if not text or _UNWRITABLE.search(text)]
        raise EmbedjitError(
            f"word2vec's formats cannot hold keys that are empty, have a space or a line end, or are not valid "
            f"Unicode: {preview(unfit)}. Save as .safetensors, which keeps any key, or rename them."
        )
    if len(set(map(type, keys))) > 1 and len(set(texts)) < len(texts):
        raise EmbedjitError("An integer key and a string key have the same spelling. Save as .safetensors.")
    return [text.encode() for text in texts]


def write(path: PathLike, keys: Sequence[Key], vectors: np.ndarray, binary: bool, header: bool = True) -> None:
    spelled = spell_keys(keys)
    with writing(path) as file:
        if header:
            file.write(b"%d %d\n" % vectors.shape)
        for block in (_binary_rows if binary else text_rows)(spelled, vectors):
            file.write(block)


def _slices(vectors: np.ndarray) -> list[slice]:
    return slices(len(vectors), 1 + 2**18 // vectors.shape[1])


def _finite_rows(keys: list[bytes], rows: np.ndarray) -> np.ndarray:
    if not np.isfinite(rows).all():
        key = keys[int(np.argmin(np.isfinite(rows).all(axis=1)))]
        raise EmbedjitError(f"The vector of {key.decode()!r} holds NaN or infinity, so nothing was written.")
    return np.require(rows, "<f4", ["C", "W"])


def _binary_rows(keys: list[bytes], vectors: np.ndarray) -> Iterator[bytes]:
    for part in _slices(vectors):
        rows = _finite_rows(keys[part], vectors[part]).view(f"V{4 * vectors.shape[1]}").ravel().tolist()
        yield b"\n".join(map(b" ".join, zip(keys[part], rows))) + b"\n"


def text_rows(keys: list[bytes], vectors: np.ndarray) -> Iterator[bytes]:
    """Lines of a key and its numbers, in blocks."""
    from embedjit.formats import decimals

    def lines(part: slice) -> bytes:
        rows = _finite_rows(keys[part], vectors[part])
        out, ends = np.empty(rows.size * decimals.MOST_BYTES + len(rows), np.uint8), np.empty(len(rows), np.int64)
        decimals.format_rows(rows, rows.view(np.uint32), out, ends)
        numbers = map(out.data.__getitem__, map(slice, [0, *ends.tolist()], ends.tolist()))
        return b"".join(itertools.chain.from_iterable(zip(keys[part], numbers)))

    parts, workers = _slices(vectors), usable_cores()
    for start in range(0, len(parts), 4 * workers):
        yield from in_threads(lines, parts[start : start + 4 * workers], min(workers, len(parts)))


def read(
    path: PathLike, format: str | None, limit: int | None, encoding: str = "utf-8", unicode_errors: str = "strict"
) -> Rows:
    """Keys and vectors. Memory follows the rows that are found, never the header's claim."""

    def decode(key: bytes, number: int) -> str:
        try:
            return key.decode(encoding, unicode_errors)
        except UnicodeError:
            raise FormatError(
                f"{path}, record {number}: the key {key!r:.60} is not valid {encoding}. Read it with --unicode-errors "
                "replace (unicode_errors='replace'), or name the file's --encoding."
            ) from None
        except LookupError as error:
            raise EmbedjitError(f"{error}. Use a name that Python's codecs know.") from None

    with reading(path) as file:
        start = read_block(file, path, _BLOCK).removeprefix(codecs.BOM_UTF8)
        header = None if format == "glove" else _HEADER.match(start)
        count, size = (int(header[1]), int(header[2])) if header else (None, _size_of_first_row(start))
        if not 0 < size < 2**22 or (format == "binary" and not header):
            raise FormatError(
                f"{path} is not a vector file that embedjit reads (word2vec text or binary, GloVe, fastText .vec, "
                f"embedjit's .safetensors): it starts {start[:24]!r}. Pickles and fastText's .bin are not among them."
            )
        start = start[header.end() if header else 0 :]
        blocks = itertools.chain([start], iter(lambda: read_block(file, path, _BLOCK), b""))
        binary = format == "binary" or (format is None and header and not _is_text(start, size))
        keys: list[Key] = []
        numbers = bytearray()
        for new_keys, rows in (_read_binary if binary else _read_text)(path, blocks, size, decode, limit):
            if not np.isfinite(rows).all():
                key = new_keys[int(np.argmin(np.isfinite(rows).all(axis=1)))]
                raise FormatError(f"{path}: the vector of {key!r:.60} holds NaN or infinity.")
            keys += new_keys
            numbers += rows.tobytes()
    if count is not None and len(keys) != min(count, limit or count):
        raise FormatError(
            f"{path}: the header promises {count:,} vectors, but {len(keys):,} were found. Is it cut short?"
        )
    return keys, np.frombuffer(numbers, np.float32).reshape(len(keys), size)


def _fields(line: bytes) -> list[bytes]:
    """Split on ASCII space only: any other may be part of a key."""
    return [field for field in line.rstrip(b" \t\r").split(b" ") if field]


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _size_of_first_row(start: bytes) -> int:
    fields = _fields(re.split(rb"[\r\n]", start.lstrip(), maxsplit=1)[0])
    return len(list(itertools.takewhile(_is_number, reversed(fields[1:]))))


def _is_text(start: bytes, size: int) -> bool:
    """Raw floats hardly ever spell a row of numbers, or go on for long in printable ASCII."""
    after_key = start.partition(b" ")[2][: 4 * size]
    printable = after_key.isascii() and not _CONTROL.search(after_key)
    return _size_of_first_row(start) >= size or (printable and size > 4)


def _check_unfinished(path: PathLike, rest: bytes, number: int) -> None:
    if len(rest) > _LONGEST_RECORD:
        raise FormatError(f"{path}, record {number}: it has not ended after {_LONGEST_RECORD:,} bytes.")


def _read_binary(
    path: PathLike, blocks: Iterator[bytes], size: int, decode: Decoder, limit: int | None
) -> Iterator[Rows]:
    rest, done = b"", 0
    for block in blocks:
        keys: list[Key] = []
        data, at, rows = rest + block, 0, []
        while done != limit and 0 <= (space := data.find(b" ", at)) < len(data) - 4 * size:
            done += 1
            keys.append(decode(data[at:space].lstrip(b"\n"), done))  # word2vec.c ends a row with a newline.
            at = space + 1 + 4 * size
            rows.append(data[space + 1 : at])
        yield keys, np.frombuffer(b"".join(rows), "<f4").reshape(len(keys), size)
        if done == limit:
            return
        _check_unfinished(path, rest := data[at:], done + 1)
    if rest.strip():
        raise FormatError(f"{path} is cut short or damaged: expected {size} numbers in record {done + 1}, but it ends.")


def _whole_lines(path: PathLike, blocks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        data = rest + (_LINE_END.sub(b"\n", block) if b"\r" in block else block)
        cut = data.rfind(b"\n") + 1
        yield data[:cut]
        if len(rest := data[cut:]) > _LONGEST_RECORD:
            raise FormatError(f"{path} has a line of more than {_LONGEST_RECORD:,} bytes.")
    yield rest + b"\n"


def _read_text(
    path: PathLike, blocks: Iterator[bytes], size: int, decode: Decoder, limit: int | None
) -> Iterator[Rows]:
    done = 0
    texts = _whole_lines(path, blocks)
    while batch := list(itertools.islice(texts, 4)):
        large = done > 0 or len(batch[0]) > _BLOCK // 2
        parse = functools.partial(_parse_plain, size=size, compiled=large)
        parsed = in_threads(parse, batch, usable_cores() if large else 1)
        for text, (line_ends, key_ends, rows) in zip(batch, parsed):
            keys: list[Key] = []
            kept, unusual = [], {}
            for line, (start, end, key_end) in enumerate(
                zip([0, *(line_ends + 1).tolist()], line_ends.tolist(), key_ends)
            ):
                if done == limit:
                    break
                if key_end >= 0:
                    key = text[start:key_end]
                elif text[start:end].strip():
                    key, unusual[len(keys)] = _parse_line(path, text[start:end], size, done + 1)
                else:
                    continue
                done += 1
                keys.append(decode(key, done))
                kept.append(line)
            rows = rows[kept] if len(rows) else np.empty((len(kept), size), np.float32)
            for row, numbers in unusual.items():
                rows[row] = numbers
            yield keys, rows
            if done == limit:
                return


def _parse_plain(text: bytes, size: int, compiled: bool) -> tuple[np.ndarray, list[int], np.ndarray]:
    """Where lines and their keys end, and their numbers. A key end of -1 leaves the line to `_parse_line`."""
    data = np.frombuffer(text, np.uint8)
    line_ends = np.flatnonzero(data == ord("\n"))
    key_ends = np.full(len(line_ends), -1)
    # A real row takes two bytes a number at least; without this check, blank lines could claim any amount of memory.
    rows = np.empty((len(line_ends) if compiled and len(line_ends) * size <= len(text) else 0, size), np.float32)
    if len(rows):
        from embedjit.formats import decimals

        decimals.parse_rows(data, line_ends, rows, key_ends)
    return line_ends, key_ends.tolist(), rows


def _parse_line(path: PathLike, line: bytes, size: int, number: int) -> tuple[bytes, np.ndarray]:
    """The last fields are the numbers: some published files have keys with spaces."""
    fields = _fields(line)
    if len(fields) <= size:
        raise FormatError(
            f"{path}, record {number}: expected a key and {size} numbers, with spaces between, but found "
            f"{len(fields)} fields: {line!r:.60}"
        )
    try:
        values = np.array([float(field) for field in fields[-size:]])
    except ValueError as error:
        raise FormatError(f"{path}, record {number}: {error!s:.100}") from None
    key = fields[:-size]
    if len(key) > 1 and b"." in key[-1] and _is_number(key[-1]):
        raise FormatError(f"{path}, record {number}: expected {size} numbers, but found more: {line!r:.60}")
    with np.errstate(over="ignore"):
        return b" ".join(key), values.astype(np.float32)


def read_counts(path: PathLike) -> dict[str, int]:
    """A vocabulary file of "word count" lines."""
    counts = {}
    for number, line in enumerate(text_lines(path), 1):
        word, _, count = line.rstrip(" ").rpartition(" ")
        if word and count.isdecimal():
            counts[word] = int(count)
        elif line.strip():
            raise FormatError(f"{path}, line {number}: expected a word and its count, but found {line!r:.60}.")
    return counts
