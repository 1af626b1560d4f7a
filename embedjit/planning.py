"""`embedjit.train`: chooses settings for a corpus, then starts, grows or resumes a model."""

import dataclasses
import logging
from collections.abc import Iterable
from typing import Any

from embedjit.errors import EmbedjitError
from embedjit.formats import store
from embedjit.formats.files import PathLike
from embedjit.keys import Key
from embedjit.reading import read_corpus
from embedjit.settings import Settings, choose, lenient, refuse_unknown
from embedjit.vectors import KeyedVectors
from embedjit.vocab import TrimRule, Vocab
from embedjit.word2vec import RUN_OPTIONS, Word2Vec

log = logging.getLogger(__name__)

Start = Word2Vec | KeyedVectors | PathLike


def train(
    corpus: Any,
    *,
    start_from: Start | None = None,
    freeze: bool | Iterable[Key] = False,
    blend: bool = True,
    resume: bool = False,
    trim_rule: TrimRule | None = None,
    **keywords: Any,
) -> Word2Vec:
    """Trains with settings chosen for this corpus. Any keyword of `Word2Vec` that is given wins.

    `hs=1` alone means no negatives. `start_from` is a model to grow, or vectors for a warm start. `freeze` lists keys
    whose vectors must not move; True means all that came from `start_from`. `resume` continues `checkpoint`.
    `blend` is that of `Word2Vec.build_vocab`.
    """
    options = {name: keywords.pop(name) for name in RUN_OPTIONS if name in keywords}
    refuse_unknown(keywords)
    if resume:
        model = _checkpoint_to_resume(options.get("checkpoint"), keywords)
        model.resume(corpus, **options)
        return model
    if freeze is True and start_from is None:
        raise EmbedjitError("Freezing the starting vectors needs some: give --from (start_from=).")
    start = open_start(start_from)
    corpus = read_corpus(corpus, options.get("client"), keywords.get("workers"))
    settings = plan(corpus, keywords, start, trim_rule)[0]
    if isinstance(start, Word2Vec):
        model, inherited = start, list(start.wv)
        model.build_vocab(corpus, update=True, trim_rule=trim_rule, blend=blend, **dataclasses.asdict(settings))
    else:
        model = Word2Vec(**dataclasses.asdict(settings))
        model.build_vocab(corpus, trim_rule=trim_rule)
        inherited = [] if start is None else model.warm_start(start)
    model.freeze(inherited if freeze is True else freeze or ())
    known = f", {len(inherited):,} of them from the starting vectors" if inherited else ""
    log.info("%s tokens; %s words kept%s.", f"{corpus.token_count:,}", f"{len(model.vocab):,}", known)
    log.info("Training %s.", settings)
    model.train(corpus, **options)
    return model


def open_start(start: Start | None) -> Word2Vec | KeyedVectors | None:
    if start is None or isinstance(start, Word2Vec | KeyedVectors):
        return start
    return Word2Vec.load(start) if store.kind_of(start) == "model" else KeyedVectors.load(start)


def plan(
    corpus: Any, given: dict[str, Any], start: Word2Vec | KeyedVectors | None = None, trim_rule: TrimRule | None = None
) -> tuple[Settings, Vocab]:
    """The settings that `train` would use, and the vocabulary that it would keep."""
    if isinstance(start, Word2Vec):
        settings = dataclasses.replace(dataclasses.replace(start.settings, workers=-1), **given)
        return settings, start.vocab.updated(
            corpus.words, corpus.counts, False, trim_rule=trim_rule, **settings.trimming
        )
    given = given if start is None else {"vector_size": start.vector_size} | given
    vocab = Vocab.select(corpus.words, corpus.counts, trim_rule=trim_rule, **lenient(given).vocabulary)
    return choose(int(vocab.counts.sum()), len(vocab), given), vocab


def _checkpoint_to_resume(checkpoint: PathLike | None, given: dict[str, Any]) -> Word2Vec:
    if checkpoint is None:
        raise EmbedjitError("Resuming needs the checkpoint's file: give --checkpoint (checkpoint=).")
    model = Word2Vec.load(checkpoint)
    asked = dataclasses.replace(model.settings, **given)
    # Hogwild's schedule does not depend on its workers, so a run may go on with any number.
    differing = [name for name in given if getattr(asked, name) != getattr(model, name)]
    if differing := [name for name in differing if name != "workers" or model.deterministic]:
        changes = "; ".join(f"{name} was {getattr(model, name)}, not {getattr(asked, name)}" for name in differing)
        raise EmbedjitError(f"{checkpoint} was made with other settings: {changes}.")
    model.settings = asked
    if model.run:
        log.info("Resuming %s, after %d of %d epochs.", asked.method, model.run.epoch, model.run.epochs)
    return model
