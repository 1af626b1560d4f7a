"""embedjit drift and embedjit plot."""

import csv
import io
import json
import logging
from typing import Any

import click
from click import argument, option

from embedjit.cli import files, options
from embedjit.cli.base import command, refuse, say, short_names, show, take
from embedjit.errors import import_extra, one_of
from embedjit.formats.files import ending, replacing, write_lines
from embedjit.keys import printable

log = logging.getLogger(__name__)


@command
@argument("before", metavar="A")
@argument("after", metavar="B")
@option("-o", "--output", metavar="FILE", help="Write every word to a .csv or .json file.")
@option("-n", "--topn", type=click.IntRange(1), help="How many to print.  [default: 30; all as JSON or CSV]")
@options.as_json
@option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@option("--controls", type=int, help="Random re-splits to train on.  [default: 4]")
@option("--false-alarms", type=float, help="The chance that an unchanged word is flagged.  [default: 0.0001]")
@options.training
@options.reading
def drift(
    before: str,
    after: str,
    output: str | None = None,
    topn: int | None = None,
    as_json: bool = False,
    as_csv: bool = False,
    **given: Any,
) -> None:
    """Find the words whose meaning differs between two corpora.

    It also trains on random re-splits of the pooled sentences, and ranks each word by how far its change exceeds
    chance. Words need --min-count (here 20) in both. Given vectors (.safetensors, .bin, .vec, or --input-format
    vectors), it ranks by distance alone.
    """
    from embedjit import compare
    from embedjit.formats import store

    if output:
        one_of("The output's ending", ending(output), (".csv", ".json"))
        files.check_outputs([output], [before, after])
    stored = all(
        store.kind_of(path) not in (None, "corpus") or ending(path) in (".bin", ".vec") for path in (before, after)
    )
    if stored or given.get("input_format") == "vectors":
        keywords, decoding = take(given, ["min_count"]), take(given, ["encoding"])
        refuse(given.keys() - {"input_format"}, "these are vectors, and nothing is trained")
        found = compare.drift(files.open_dense(before, decoding), files.open_dense(after, decoding), **keywords)
    else:
        reading = take(given, options.READING)
        comparison = compare.compare_corpora(
            *(files.open_corpus([path], dict(reading)) for path in (before, after)), **given
        )
        log.info("%s", repr(comparison).strip("<>"))
        found = comparison.rows
    rows = [{name: value for name, value in row._asdict().items() if value is not None} for row in found]
    if output:
        write_lines(output, [_as_csv(rows) if ending(output) == ".csv" else json.dumps(rows)])
        log.info("Wrote %s.", output)
    if as_csv or as_json:
        return say(_as_csv(rows[:topn]) if as_csv else json.dumps(rows[:topn]))
    show([dict(sorted(row.items(), key=lambda item: isinstance(item[1], list))) for row in rows[: topn or 30]])


def _as_csv(rows: list[dict[str, Any]]) -> str:
    from embedjit.formats.neighbour_table import spreadsheet_text

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(row) for row in rows[:1]])
    for row in rows:
        cells = (" ".join(map(str, value)) if isinstance(value, list) else value for value in row.values())
        writer.writerow(spreadsheet_text(printable(value)) if isinstance(value, str) else value for value in cells)
    return text.getvalue().removesuffix("\n")


@command
@argument("path", metavar="VECTORS")
@argument("words", nargs=-1, metavar="[WORD]...")
@option("-o", "--output", required=True, metavar="FILE", help="A .png, .svg or .pdf file.")
@option("--after", metavar="VECTORS", help="Show one word's move from VECTORS to these.")
@options.flag("--loss", "Show a stored model's loss curves.")
@option("-n", "--topn", type=int, help="Neighbours of each word.  [default: 8; 10 with --after]")
@options.decoding
def plot(
    path: str, output: str, words: tuple[str, ...] = (), after: str | None = None, loss: bool = False, **given: Any
) -> None:
    """Draw words among their neighbours, a word's move, or the loss."""
    if bool(words) == loss or (after and len(words) != 1):
        raise click.UsageError("Give some words; or one word and --after; or --loss.")
    one_of("The output's ending", output[-4:].lower(), (".png", ".svg", ".pdf"))
    files.check_outputs([output], [path, after or path])
    import_extra("matplotlib", "plot").use("agg")
    import embedjit

    if loss:
        refuse(given, "--loss draws no words")
        figure = embedjit.plot_losses(embedjit.Word2Vec.load(path))
    elif after:
        first, second = (files.open_dense(each, given) for each in (path, after))
        word, names = files.find_key(first, words[0]), short_names([path, after])
        figure = embedjit.plot_drift(first, second, word, names=names, **take(given, ["topn"]))
    else:
        space = files.open_space(path, given)
        figure = embedjit.plot_words(space, [files.find_key(space, word) for word in words], **take(given, ["topn"]))
    with replacing(output) as draft:
        figure.savefig(draft)
    log.info("Wrote %s.", output)
