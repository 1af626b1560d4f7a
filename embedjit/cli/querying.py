"""Commands that read results: similar, analogy, explain, evaluate and info."""

import dataclasses
import json
import math
from typing import Any

import click
from click import argument, option

from embedjit.cli import files, options
from embedjit.cli.base import cell, command, say, short_names, show, take
from embedjit.errors import EmbedjitError


def _show_ranking(ranking: list[tuple[Any, float]], as_json: bool, measure: str = "similarity") -> None:
    show([{"key": key, measure: value} for key, value in ranking], as_json, header=False)


@command
@argument("path", metavar="VECTORS")
@argument("words", nargs=-1, required=True, metavar="WORD...")
@option("--minus", multiple=True, metavar="WORD", help="A word to subtract; may be repeated.")
@options.topn
@options.as_json
@options.decoding
def similar(
    path: str, words: tuple[str, ...], minus: tuple[str, ...] = (), topn: int = 10, as_json: bool = False, **given: Any
) -> None:
    """Show the nearest neighbours of a word, or of the mean of several."""
    space = files.open_space(path, given)
    positive, negative = ([files.find_key(space, word) for word in side] for side in (words, minus))
    _show_ranking(space.most_similar(positive, negative, topn), as_json)


@command
@argument("path", metavar="VECTORS")
@argument("words", nargs=3, metavar="A B C")
@option("--method", type=click.Choice(["add", "mul"]), help="3CosAdd or 3CosMul.  [default: add]")
@options.topn
@options.as_json
@options.decoding
def analogy(
    path: str, words: tuple[str, ...], method: str = "add", topn: int = 10, as_json: bool = False, **given: Any
) -> None:
    """A is to B as C is to what? For example: man king woman."""
    space = files.open_space(path, given)
    a, b, c = (files.find_key(space, word) for word in words)
    _show_ranking((space.most_similar if method == "add" else space.most_similar_cosmul)([b, c], [a], topn), as_json)


@command
@argument("path", metavar="PMI")
@argument("word")
@argument("other", required=False)
@options.topn
@options.as_json
@option("--input-format", metavar="hyperwords")
def explain(
    path: str, word: str, other: str | None = None, topn: int = 10, as_json: bool = False, **given: Any
) -> None:
    """Show a word's strongest contexts, or those that make two words similar."""
    space = files.open_space(path, given)
    if not hasattr(space, "explain"):
        raise EmbedjitError(f"{path} holds dense vectors, which have no contexts. Make sparse ones with embedjit pmi.")
    if other is None:
        return _show_ranking(space.top_contexts(files.find_key(space, word), topn), as_json, "weight")
    shared = space.explain(files.find_key(space, word), files.find_key(space, other))
    _show_ranking(shared[:topn], as_json, "contribution")
    if not as_json:
        say(f"All {len(shared):,} shared contexts add up to the cosine, {sum(part for _, part in shared):.4f}.")


@command
@argument("paths", nargs=-1, required=True, metavar="VECTORS... SETS...")
@option("--on", multiple=True, metavar="SETS", help="A set or a folder of them; may be repeated, in place of SETS.")
@option("--restrict-vocab", type=click.IntRange(1), help="Know only the commonest words.  [default: 300000]")
@option("--case-insensitive/--case-sensitive", default=True, help="[default: insensitive]")
@options.flag("--dummy4unknown", "Count an item with an unknown word as a miss; by default it is skipped.")
@options.flag("--sections", "Show each section of an analogy set.")
@options.as_json
@options.decoding
def evaluate(
    paths: tuple[str, ...], on: tuple[str, ...] = (), sections: bool = False, as_json: bool = False, **given: Any
) -> None:
    """Score vectors, side by side, on similarity and analogy sets.

    The sets, as files or folders, follow the vectors: embedjit evaluate a.bin b.bin sets/
    """
    from embedjit import evaluation

    are_sets = [not on and n > 0 and (n == len(paths) - 1 or evaluation.is_set(path)) for n, path in enumerate(paths)]
    models, sets = ([path for path, is_set in zip(paths, are_sets) if is_set == wanted] for wanted in (False, True))
    if not (sets := sets or list(on)):
        raise click.UsageError("Give a similarity or analogy set after the vectors.")
    policy = take(given, ["restrict_vocab", "case_insensitive", "dummy4unknown"])
    encoding = {name: given[name] for name in ["encoding"] if name in given}
    results = [evaluation.evaluate(files.open_space(model, given), sets, **policy, **encoding) for model in models]
    unknown = "counted as misses" if policy.get("dummy4unknown") else "skipped"
    if as_json:
        labelled = ((model, score) for model, scores in zip(models, results) for score in scores)
        return show([{"model": model, **dataclasses.asdict(s), "unknown": unknown} for model, s in labelled], True)
    rows = []
    for name, scores in zip(short_names([score.set for score in results[0]]), zip(*results)):
        if sections or scores[0].section is None:
            values = [f"{cell(score.value):>7} ({score.covered}/{score.total})" for score in scores]
            label = f"  {scores[0].section}" if scores[0].section else name
            rows.append({"set": label, "measure": scores[0].measure, **dict(zip(short_names(models), values))})
    show(rows)
    known = policy.get("restrict_vocab", evaluation.RESTRICT_VOCAB)
    say(f"Coverage is in brackets. Items with a word outside the {known:,} commonest are {unknown}.")


@command
@argument("path", metavar="FILE")
@options.as_json
@options.decoding
def info(path: str, as_json: bool = False, **given: Any) -> None:
    """Say what a file holds."""
    from embedjit.formats import store

    facts = _stored_facts(store.load(path)) if store.is_stored(path) else _space_facts(files.open_space(path, given))
    if as_json:
        return say(json.dumps(facts))
    flat = {name: value for name, value in facts.items() if name != "settings"} | facts.get("settings", {})
    show([{"name": name, "value": _spell(value)} for name, value in flat.items()], header=False)


def _spell(value: Any) -> str:
    return f"{value:,}" if type(value) is int else f"{value:g}" if type(value) is float else cell(value)


def _space_facts(space: Any) -> dict[str, Any]:
    shape = (
        {"kind": space.KIND, "cells": space.matrix.nnz}
        if hasattr(space, "KIND")
        else {"vector_size": space.vector_size}
    )
    return {"kind": "vectors", "words": len(space), **shape, "first_words": space.index_to_key[:10]}


def _stored_facts(stored: Any) -> dict[str, Any]:
    arrays, keys, details = stored.arrays, stored.keys(), dict(stored.details)
    facts = {"kind": stored.kind, "format_version": stored.version, "words": len(keys), "first_words": keys[:10]}
    for name, array, less in (("tokens", "ids", 0), ("sentences", "offsets", 1), ("cells", "data", 0)):
        facts |= {name: len(arrays[array]) - less} if array in arrays else {}
    for array in arrays.keys() & {"vectors", "values"}:
        facts["vector_size"] = arrays[array].shape[-1]
    for name in ("losses", "validation_losses"):
        if len(arrays.get(name, ())):
            facts[name] = [None if math.isnan(loss) else loss for loss in arrays[name].tolist()]
    if run := details.pop("run", None):
        facts["last_run"] = f"{run['epoch']} of {run['epochs']} epochs" + ", stopped early" * run["stopped"]
    return facts | (details if "settings" in details else {"settings": details})
