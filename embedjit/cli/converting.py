"""Commands that turn one file into another: neighbours, convert, encode and phrases."""

import logging
from typing import Any

import click
from click import argument, option

from embedjit.cli import files, options
from embedjit.cli.base import command, show, take
from embedjit.errors import EmbedjitError

log = logging.getLogger(__name__)


@command
@argument("path", metavar="VECTORS")
@option("-o", "--output", required=True, metavar="FILE", help="A .parquet or .csv file.")
@options.topn
@options.decoding
def neighbours(path: str, output: str, topn: int = 10, **given: Any) -> None:
    """Write a table of every key's nearest neighbours."""
    from embedjit.formats import neighbour_table

    neighbour_table.check_name(output)
    files.check_outputs([output], [path])
    space = files.open_space(path, given)
    neighbour_table.write(output, space.index_to_key, *space.neighbours(topn=topn))
    log.info("Wrote %s.", output)


@command
@argument("source", metavar="IN")
@argument("output", metavar="OUT")
@option("--format", metavar="NAME", help="safetensors, binary, text, glove, projector or numpy.  [default: by ending]")
@options.decoding
def convert(source: str, output: str, format: str | None = None, **given: Any) -> None:
    """Write vectors in another format."""
    format = files.vector_format(output, format, [source])
    files.save(files.open_dense(source, given), output, format)


@command
@argument("paths", nargs=-1, required=True, metavar="CORPUS...")
@options.output
@options.reading
def encode(paths: tuple[str, ...], output: str, **given: Any) -> None:
    """Read a corpus once, to train or count on it many times."""
    from embedjit.corpus import as_corpus

    files.check_stored_output(output, paths, "a corpus is")
    corpus = as_corpus(files.open_corpus(paths, given))
    if not corpus.token_count:
        raise EmbedjitError("The corpus is empty: it has 0 tokens.")
    log.info("%s", repr(corpus).strip("<>"))
    files.save(corpus, output)


@command
@argument("paths", nargs=-1, required=True, metavar="CORPUS...")
@option(
    "-o", "--output", metavar="FILE", help="The joined corpus, as .safetensors or text. Without it, list the phrases."
)
@option("--min-count", type=int, help="Ignore pairs that are rarer than this.  [default: 5]")
@option("--threshold", type=float, help="The score that a phrase must exceed.  [default: 10; 0.5 for npmi]")
@option("--scoring", type=click.Choice(["default", "npmi"]))
@option("--connector-words", metavar="english|A,B,...", help="Words that may stand inside a phrase.")
@option("--joiner", help="What goes between a phrase's words.  [default: _]")
@option("--passes", type=click.IntRange(1), help="More passes make longer phrases.  [default: 1]")
@option("-n", "--topn", type=click.IntRange(1), help="How many to list.  [default: all]")
@options.as_json
@options.reading
def phrases(
    paths: tuple[str, ...],
    output: str | None = None,
    connector_words: str = "",
    joiner: str = "_",
    passes: int = 1,
    topn: int | None = None,
    as_json: bool = False,
    **given: Any,
) -> None:
    """Join collocations, such as new_york, into single tokens."""
    from embedjit.corpus import as_corpus
    from embedjit.phrases import ENGLISH_CONNECTOR_WORDS, Phrases

    files.check_outputs([output] if output else [], paths)
    scoring = take(given, ["min_count", "threshold", "scoring"])
    if scoring.get("scoring") == "npmi":
        scoring.setdefault("threshold", 0.5)
    connectors = ENGLISH_CONNECTOR_WORDS if connector_words == "english" else connector_words.replace(",", " ").split()
    corpus = as_corpus(files.open_corpus(paths, given))
    found: dict[str, float] = {}
    for _ in range(passes):
        learned = Phrases(corpus, delimiter=joiner, connector_words=connectors, **scoring)
        corpus, found = learned[corpus], found | learned.export_phrases()
    log.info("Found %s phrases.", f"{len(found):,}")
    if output:
        (corpus.save if output.endswith(".safetensors") else corpus.save_text)(output)
        log.info("Wrote %s.", output)
    if as_json or topn or not output:
        show(
            [{"phrase": text, "score": found[text]} for text in sorted(found, key=lambda t: -found[t])[:topn]], as_json
        )
