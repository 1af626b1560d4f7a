"""Options that several commands take."""

from typing import Any

import click
from click import option

from embedjit.cli.base import together

TEXT = ("encoding", "errors", "tokenizer", "lowercase")
TABLE = ("text", "item", "group", "order", "delimiter", "time_format")
READING = (*TEXT, *TABLE, "input_format")
DECODING = ("input_format", "encoding", "unicode_errors", "limit")


class _Window(click.ParamType):
    name = "N|L,R|sentence"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        try:
            sides = [] if value == "sentence" else [int(side) for side in value.split(",")]
        except ValueError:
            self.fail(f"{value!r} is not a number, LEFT,RIGHT or 'sentence'.")
        return sides[0] if len(sides) == 1 else tuple(sides) or value


def flag(name: str, help: str) -> Any:
    return option(name, is_flag=True, help=help)


output = option("-o", "--output", required=True, metavar="FILE", help="Where to write.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
topn = option("-n", "--topn", type=click.IntRange(1), metavar="N", help="How many to show.  [default: 10]")
scheduler = option("--scheduler", metavar="ADDRESS", help="Do the work on this Dask cluster.")


def size(default: int) -> Any:
    return option("--dim", "--vector-size", "vector_size", type=int, help=f"The vectors' size.  [default: {default}]")


reading = together(
    option("--tokenizer", metavar="NAME", help="whitespace, words or chars.  [default: whitespace]"),
    flag("--lowercase", "Lower the case of every token."),
    option("--encoding", metavar="NAME", help="The text's encoding.  [default: UTF-8]"),
    option("--errors", metavar="NAME", help="For undecodable bytes: strict, replace or ignore.  [default: strict]"),
    option("--text", metavar="COLUMN", help="Tables: a column of text."),
    option("--item", metavar="COLUMN", help="Tables: a column of items, or of lists of them."),
    option("--group", metavar="COLUMN", help="Tables: items that share this value form a sentence."),
    option("--order", metavar="COLUMN", help="Tables: the numbers or times that order a group."),
    option("--time-format", help="Tables: how times are spelled, such as %d/%m/%Y."),
    option("--delimiter", help="Tables: the character between cells.  [default: the header's]"),
    option("--input-format", metavar="NAME", help="text, csv, tsv, jsonl, parquet or hyperwords.  [default: by name]"),
)

decoding = together(
    option("--input-format", metavar="NAME", help="binary, text, glove or hyperwords.  [default: by content]"),
    option("--encoding", metavar="NAME", help="The keys' encoding.  [default: UTF-8]"),
    option("--unicode-errors", metavar="NAME", help="For undecodable keys: strict, replace or ignore."),
    option("--limit", type=int, help="Read only this many vectors."),
)

windows = together(
    option(
        "--window",
        type=_Window(),
        metavar=_Window.name,
        help="How far a context reaches.  [default: 5; for counts, 10]",
    ),
    option("--min-count", type=int, help="Drop words that are rarer than this.  [default: 5]"),
    option("--max-final-vocab", type=int, help="Keep at most this many words."),
    option("--sample", type=float, help="Thin out words above this share of the tokens; 0 keeps all."),
    option("--seed", type=int, help="[default: 1]"),
    option("--workers", type=int, help="[default: all usable cores]"),
)

training = together(
    option("--sg/--cbow", default=True, help="Skip-gram or CBOW.  [default: skip-gram]"),
    flag("--hs", "Hierarchical softmax; alone, unless --negative is given too."),
    option("--negative", type=int, help="Noise words for each prediction.  [default: 5]"),
    size(100),
    windows,
    option("--epochs", type=int, help="Passes over the corpus.  [default: chosen for it]"),
    option("--alpha", type=float, help="The learning rate at the start.  [default: chosen]"),
    option("--min-alpha", type=float, help="The learning rate at the end.  [default: 0.0001]"),
    option("--ns-exponent", type=float, help="Noise words are drawn by count to this power.  [default: 0.75]"),
    option("--cbow-mean", type=int, metavar="0|1", help="CBOW: the contexts' sum or their mean.  [default: 1]"),
    option("--shrink-windows", type=bool, metavar="0|1", help="Draw each window's radius at random.  [default: 1]"),
    option("--max-vocab-size", type=int, hidden=True),
    option("--sorted-vocab", type=int, hidden=True),
    option("--null-word", type=int, hidden=True),
    flag("--deterministic", "The same bytes on every run, on all workers."),
)
