"""Opens what a command is given, and checks where it will write."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

import click

from embedjit.cli import options
from embedjit.cli.base import refuse, take
from embedjit.errors import EmbedjitError, import_extra, one_of
from embedjit.formats.files import TABLE_FORMATS, PathLike, check_output, list_files, table_format
from embedjit.keys import Key, composed

log = logging.getLogger(__name__)


def open_corpus(paths: Sequence[str], given: dict[str, Any]) -> Any:
    """A `Corpus`, or text files that are not yet read. Takes the reading options out of `given`."""
    from embedjit.corpus import Corpus, TextFiles, as_corpus
    from embedjit.formats import store

    reading = take(given, options.READING)
    if all(map(store.is_stored, paths)):
        refuse(reading, "the corpus is already encoded")
        return as_corpus(list(paths))
    format = reading.pop("input_format", None)
    one_of("--input-format", format or "text", ("text", *TABLE_FORMATS))
    is_table = format in TABLE_FORMATS or (format is None and any(map(table_format, list_files(paths))))
    if is_table or reading.keys() & options.TABLE:
        if "delimiter" in reading:
            reading["delimiter"], format = reading["delimiter"].replace("\\t", "\t"), format or "csv"
        return Corpus.from_table(list(paths), format=format, **reading)
    return TextFiles(list(paths), **reading, surely_text=format == "text")


def open_space(path: str, given: dict[str, Any]) -> Any:
    """Dense or sparse vectors."""
    from embedjit.formats import hyperwords, store

    decoding = {name: given[name] for name in options.DECODING if name in given}
    format = decoding.pop("input_format", None)
    if (hyperwords.kind_of(path) if format == "hyperwords" else store.kind_of(path)) in ("counts", "pmi"):
        from embedjit.matrix import WordMatrix

        refuse(decoding, f"{path} holds a sparse matrix")
        return WordMatrix.load(path, format)
    from embedjit.vectors import KeyedVectors

    return KeyedVectors.load(path, format, **decoding)


def open_dense(path: str, given: dict[str, Any]) -> Any:
    space = open_space(path, given)
    if hasattr(space, "matrix"):
        raise EmbedjitError(f"{path} holds sparse vectors, and this needs dense ones. Make them with embedjit svd.")
    return space


def find_key(space: Any, typed: str) -> Key:
    """The key that a typed word means: itself, the same with accents typed another way, or the integer."""
    if typed in space:
        return typed
    if typed.removeprefix("-").isdecimal() and str(int(typed)) == typed and int(typed) in space:
        return int(typed)
    word = composed(typed)
    others = () if word.isascii() or word in space else (key for key in space if composed(str(key)) == word)
    return next(iter(others), word)


def connect(given: dict[str, Any]) -> Any:
    """A client for --scheduler that lasts as long as the command, or None."""
    if "scheduler" not in given:
        return None
    import_extra("distributed", "cluster")
    from embedjit import cluster

    return click.get_current_context().with_resource(cluster.connect(given.pop("scheduler")))


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[str]) -> None:
    """Refuses outputs that cannot be written, or would replace an input or each other."""
    from embedjit.formats import hyperwords

    read: list[PathLike] = []
    for path in inputs:
        beside = hyperwords.files_for(path, hyperwords.kind_of(path))
        read += beside if beside[-1].exists() else list_files(path) if os.path.exists(path) else [path]
    for output in outputs:
        check_output(output, read)
        read.append(output)


def check_stored_output(output: str, inputs: Iterable[str], what: str, others: str = "") -> None:
    if not output.endswith(".safetensors"):
        raise EmbedjitError(f"Name the output with the ending .safetensors, which is how {what} stored{others}.")
    check_outputs([output], inputs)


def vector_format(output: str, format: str | None, inputs: Iterable[str]) -> str:
    """The format for vectors, once it is sure that they can be written."""
    from embedjit.formats import exports, store
    from embedjit.vectors import format_for

    chosen = format_for(output, format)
    if chosen is None:
        raise EmbedjitError(f"End {output} in .safetensors, .bin, .txt or .vec, or name its --format.")
    if chosen == "safetensors":
        store.check_name(output)
    check_outputs(exports.files_for(output, chosen), inputs)
    return chosen


def save(result: Any, output: str, *format: str) -> None:
    result.save(output, *format)
    log.info("Wrote %s.", output)
