"""embedjit train"""

import dataclasses
import logging
import time
from typing import Any

import click
from click import option

from embedjit.cli import files, options
from embedjit.cli.base import command, refuse, say, show, take
from embedjit.errors import EmbedjitError
from embedjit.keys import composed, preview, printable

log = logging.getLogger(__name__)


@command
@click.argument("paths", nargs=-1, metavar="CORPUS...")
@option("-o", "--output", metavar="FILE", help=".safetensors keeps the whole model; .bin, .txt and .vec its vectors.")
@option("--format", metavar="NAME", help="glove, projector or numpy, whatever the ending.")
@options.flag("--demo", "Train on the docstrings of Python, NumPy and SciPy.")
@options.flag("--dry-run", "Show the vocabulary, the settings and the memory needed, and stop.")
@options.training
@option("--validation", metavar="CORPUS", help="Report the loss on this text after each epoch.")
@option("--patience", type=int, help="Stop once that loss has not fallen for this many epochs.")
@option("--checkpoint", metavar="FILE", help="Save here as training goes, and on Ctrl-C or SIGTERM.")
@option("--checkpoint-seconds", type=float, help="[default: 600]")
@option("--checkpoint-epochs", type=int, help="[default: 1]")
@options.flag("--resume", "Continue from the checkpoint.")
@option("--from", "start_from", metavar="FILE", help="A model to grow, or vectors to start from.")
@option("--blend/--no-blend", default=True, help="Weigh a grown model's old vectors against the new.  [default: blend]")
@option("--freeze", metavar="FILE|all", help="Keys, one a line, whose vectors stay; 'all' means those of --from.")
@options.scheduler
@options.reading
def train(
    paths: tuple[str, ...] = (),
    output: str | None = None,
    format: str | None = None,
    demo: bool = False,
    dry_run: bool = False,
    **given: Any,
) -> None:
    """Train word2vec, with settings chosen for the corpus.

    A CORPUS is a text file (plain or compressed) with a sentence on each line, a folder of them, a table, an encoded
    corpus, or - for standard input. Any setting that you give wins.
    """
    if bool(paths) == demo:
        raise click.UsageError("Give a corpus or --demo, and not both.")
    if not (output or demo or dry_run):
        raise click.UsageError("Name the output with -o, such as -o model.safetensors.")
    if "checkpoint" not in given:
        refuse(take(given, ["checkpoint_seconds", "checkpoint_epochs", "resume"]), "there is no --checkpoint")
    inputs = [*paths, *(given[name] for name in ("validation", "start_from", "freeze") if name in given)]
    checkpoint = [given["checkpoint"]] if "checkpoint" in given else []
    files.check_outputs(checkpoint, inputs)
    format = output and files.vector_format(output, format, inputs + checkpoint)

    from embedjit import planning
    from embedjit.corpus.demo import QUERIES, demo_corpus
    from embedjit.reading import read_corpus
    from embedjit.settings import NAMES, lenient
    from embedjit.vectors import check_keys

    started, settings = time.monotonic(), take(given, NAMES)
    lenient(settings)  # A bad value should not wait for the corpus to be read.
    start = given["start_from"] = None if given.get("resume") else planning.open_start(given.get("start_from"))
    if "validation" in given:
        given["validation"] = files.open_corpus([given["validation"]], dict(given))
    if demo:
        refuse(take(given, options.READING), "the demo has its own text")
    client = files.connect(given)
    corpus = read_corpus(demo_corpus() if demo else files.open_corpus(paths, given), client, settings.get("workers"))
    if dry_run or format not in (None, "safetensors"):
        chosen, vocab = planning.plan(corpus, settings, start)
        check_keys(vocab.words, format or "safetensors")
        if dry_run:
            return _show_plan(corpus, vocab, chosen)
    if "freeze" in given:
        given["freeze"] = given["freeze"] == "all" or _read_keys(given["freeze"], corpus, start)

    model = planning.train(corpus, **settings, **given)
    log.info("Done in %.1f s; the last epoch's loss is %.4f.", time.monotonic() - started, model.losses[-1])
    if output:
        files.save(model, output, str(format))
    if demo:
        known = [word for word in QUERIES if word in model.wv]
        near = model.wv.most_similar_batch(known, 6)
        show([{"word": word, "nearest": [key for key, _ in found]} for word, found in zip(known, near)])


def _read_keys(path: str, corpus: Any, start: Any) -> list[Any]:
    from embedjit.formats.files import text_lines

    known = dict.fromkeys([*corpus.words, *getattr(start, "wv", ())])
    keys = [files.find_key(known, composed(line.strip())) for line in text_lines(path) if line.strip()]
    if not keys:
        raise EmbedjitError(f"{path} lists no key to freeze.")
    return keys


def _show_plan(corpus: Any, vocab: Any, settings: Any) -> None:
    from embedjit.limits import available_memory, show_bytes
    from embedjit.weights import table_bytes

    weights, tokens = table_bytes(settings, len(vocab)), 4 * corpus.token_count + 8 * len(corpus)
    share = corpus.counts[vocab.indices_of(corpus.words) >= 0].sum() / corpus.token_count
    say(f"Corpus      {corpus.token_count:,} tokens, {len(corpus):,} sentences, {len(corpus.words):,} distinct words")
    say(f"Vocabulary  {len(vocab):,} words, which cover {share:.1%} of the tokens")
    say(printable(f"  commonest {preview(vocab.words, 8)}"))
    say(printable(f"  rarest    {preview(vocab.words[::-1], 8)}"))
    say(f"Method      {settings.method}")
    say("Settings    " + " ".join(f"{name}={value}" for name, value in dataclasses.asdict(settings).items()))
    say(
        f"Memory      {show_bytes(weights)} of weights and {show_bytes(tokens)} of corpus, beside Python's own; "
        f"{show_bytes(available_memory())} is available"
    )
