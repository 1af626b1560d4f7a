"""embedjit count, pmi and svd. Each takes a corpus or any earlier step's file."""

import dataclasses
import logging
from typing import Any

import click
from click import option

from embedjit.cli import files, options
from embedjit.cli.base import command, refuse, take, together
from embedjit.errors import EmbedjitError, one_of, real_number

log = logging.getLogger(__name__)

_STEPS = ("corpus", "counts", "pmi", "svd")
_COUNTING = ("window", "min_count", "max_final_vocab", "sample", "seed", "weighting", "keep_gaps", "positional")
_WEIGHING = ("cds", "neg", "positive")

_counting = together(
    click.argument("paths", nargs=-1, required=True, metavar="INPUT..."),
    options.output,
    option("--format", metavar="NAME", help="hyperwords; or for vectors glove, projector or numpy."),
    options.windows,
    option("--weighting", metavar="NAME", help="By distance: linear, flat or harmonic.  [default: linear]"),
    options.flag("--keep-gaps", "Leave a dropped token's place empty."),
    options.flag("--positional", "Make contexts such as dog_-2."),
)
_weighing = together(
    option("--cds", type=float, help="Context counts are raised to this power.  [default: 0.75]"),
    option("--neg", type=float, help="Subtract the logarithm of this.  [default: 1]"),
    option("--positive/--no-positive", default=True, help="Keep only the cells above 0.  [default: positive]"),
)


@command
@_counting
@options.scheduler
@options.reading
def count(paths: tuple[str, ...], output: str, format: str = "safetensors", **given: Any) -> None:
    """Count each word with the contexts in its window."""
    _check_matrix_output(output, format, "counts", paths)
    files.save(_advance(paths, "counts", given), output, format)


@command
@_counting
@_weighing
@options.scheduler
@options.reading
def pmi(paths: tuple[str, ...], output: str, format: str = "safetensors", **given: Any) -> None:
    """Make sparse vectors of smoothed PMI, from a corpus or counts."""
    _check_matrix_output(output, format, "pmi", paths)
    if format == "hyperwords":
        refuse(take(given, ["neg", "positive"]), "hyperwords shifts and clamps its PMI file when it reads it")
        if _step_of(paths, given) != "pmi" or given.get("input_format") == "hyperwords":
            given["positive"] = False
    files.save(_advance(paths, "pmi", given), output, format)


@command
@_counting
@_weighing
@options.size(300)
@option("--eig", type=float, help="Singular values are raised to this power.  [default: 0.5]")
@options.flag("--add-contexts", "Add each word's context vector to it.")
@options.scheduler
@options.reading
def svd(paths: tuple[str, ...], output: str, format: str | None = None, **given: Any) -> None:
    """Make dense vectors by SVD, from a corpus, counts, PMI or an earlier SVD.

    A .safetensors output keeps the factors, so another --eig or a smaller --dim from it takes no time.
    """
    from embedjit.factors import Factors
    from embedjit.svd import factorize
    from embedjit.vectors import KeyedVectors, check_keys

    shaping, size = take(given, ["eig", "add_contexts"]), take(given, ["vector_size"])
    real_number("eig", shaping.get("eig", 0), 0, 2)
    if format == "hyperwords":
        refuse(shaping, "hyperwords' files hold the bare factors")
        _check_matrix_output(output, format, "svd", paths)
    else:
        format = files.vector_format(output, format, paths)
    if shaping.get("add_contexts"):
        refuse(given.keys() & {"positional"}, "--add-contexts needs contexts that are words")
    workers, source = given.get("workers"), _advance(paths, "svd", given)
    check_keys(source.words, format)
    factors = source if isinstance(source, Factors) and not size else factorize(source, **size, workers=workers)
    factors = dataclasses.replace(factors, settings=factors.settings | shaping)
    vectors = KeyedVectors.from_arrays(*factors.embed())
    files.save(factors if format in ("safetensors", "hyperwords") else vectors, output, format)


def _check_matrix_output(output: str, format: str, kind: str, paths: tuple[str, ...]) -> None:
    from embedjit.formats import hyperwords

    one_of("--format", format, hyperwords.FORMATS)
    if format == "hyperwords":
        files.check_outputs(hyperwords.files_for(output, kind), paths)
    else:
        files.check_stored_output(output, paths, "a matrix is", "; or give --format hyperwords")


def _step_of(paths: tuple[str, ...], given: dict[str, Any]) -> str:
    from embedjit.formats import hyperwords, store

    is_theirs = given.get("input_format") == "hyperwords"
    steps = [hyperwords.kind_of(path) if is_theirs else store.kind_of(path) or "corpus" for path in paths]
    if len(paths) > 1 and set(steps) != {"corpus"}:
        raise EmbedjitError("Only corpora can be given together; counts, PMI and factors come one file at a time.")
    return steps[0]


def _advance(paths: tuple[str, ...], goal: str, given: dict[str, Any]) -> Any:
    """Takes the input through the steps that it still needs, up to the matrix that `goal` is or starts from."""
    from embedjit.cooccur import cooccurrences
    from embedjit.factors import Factors
    from embedjit.matrix import WordMatrix
    from embedjit.pmi import pmi_matrix

    step, workers, weighing = _step_of(paths, given), take(given, ["workers"]), take(given, _WEIGHING)
    if step not in _STEPS[: _STEPS.index(goal) + 1]:
        raise EmbedjitError(f"{paths[0]} holds {step} data, from which {goal} cannot be made.")
    result: Any
    if step == "corpus":
        counting, client = take(given, _COUNTING), files.connect(given)
        result = cooccurrences(files.open_corpus(paths, given), **counting, **workers, client=client)
    else:
        format = given.pop("input_format", None)
        refuse(given, f"{paths[0]} is already counted")
        shifting = take(weighing, ["neg", "positive"]) if (step, format) == ("pmi", "hyperwords") else {}
        refuse(weighing if step != "counts" else (), f"{paths[0]} is already weighed by PMI")
        result = Factors.load(paths[0], format) if step == "svd" else WordMatrix.load(paths[0], format, **shifting)
    if step in ("corpus", "counts") and goal != "counts":
        result = pmi_matrix(result, **weighing, **workers)
    log.info("%s words by %s contexts.", f"{len(result.words):,}", f"{len(result.contexts):,}")
    return result
