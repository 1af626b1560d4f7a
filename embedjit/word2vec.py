"""`Word2Vec`: the model that users hold, with gensim's names."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from embedjit import engines, model_file
from embedjit.corpus import Corpus, as_corpus
from embedjit.draws import derive_seed
from embedjit.errors import EmbedjitError, real_number, whole_number
from embedjit.formats import store
from embedjit.formats.files import PathLike, check_output
from embedjit.keys import Key, preview
from embedjit.reading import read_corpus
from embedjit.settings import NAMES, Settings, Window, refuse_unknown
from embedjit.team import model_of
from embedjit.training import Checkpoints, Run, Trainer
from embedjit.vectors import KeyedVectors, format_for
from embedjit.vocab import TrimRule, Vocab, split_counts
from embedjit.weights import Weights, row_counts

log = logging.getLogger(__name__)

RUN_OPTIONS = ("callbacks", "validation", "patience", "checkpoint", "checkpoint_seconds", "checkpoint_epochs", "client")


class CallbackAny2Vec:
    """A base for callbacks. They may query or save the model, and call `model.stop()`."""

    def on_train_begin(self, model: "Word2Vec") -> None: ...
    def on_epoch_begin(self, model: "Word2Vec") -> None: ...
    def on_epoch_end(self, model: "Word2Vec") -> None: ...
    def on_train_end(self, model: "Word2Vec") -> None: ...


class Word2Vec:
    """Skip-gram or CBOW, with gensim 4's keywords, order and defaults. Given a corpus, it trains at once.

    `options` are those of `train`: validation, patience, checkpoint, checkpoint_seconds, checkpoint_epochs, client.
    Each setting is also an attribute. `hashfxn`, `batch_words`, `compute_loss` and `comment` change no vector.
    """

    def __init__(
        self,
        sentences: Any = None,
        corpus_file: PathLike | None = None,
        vector_size: int = Settings.vector_size,
        alpha: float = Settings.alpha,
        window: Window = Settings.window,
        min_count: int = Settings.min_count,
        max_vocab_size: int | None = None,
        sample: float = Settings.sample,
        seed: int | None = Settings.seed,
        workers: int | None = None,
        min_alpha: float = Settings.min_alpha,
        sg: int = Settings.sg,
        hs: int = Settings.hs,
        negative: int = Settings.negative,
        ns_exponent: float = Settings.ns_exponent,
        cbow_mean: int = Settings.cbow_mean,
        hashfxn: Any = hash,
        epochs: int = Settings.epochs,
        null_word: int = Settings.null_word,
        trim_rule: TrimRule | None = None,
        sorted_vocab: int = Settings.sorted_vocab,
        batch_words: int = 10_000,
        compute_loss: bool = False,
        callbacks: Iterable[Any] = (),
        comment: Any = None,
        max_final_vocab: int | None = None,
        shrink_windows: bool = Settings.shrink_windows,
        deterministic: bool = False,
        **options: Any,
    ) -> None:
        refuse_unknown(options.keys() - RUN_OPTIONS)
        given = locals()
        self.settings = Settings(**{name: given[name] for name in NAMES})
        self.comment, self._trim_rule = comment, trim_rule
        self.vocab = Vocab([], np.zeros(0))
        self.weights = Weights.empty(self.settings.vector_size)
        self.frozen = np.zeros(0, bool)
        self.losses: list[float] = []
        self.validation_losses: list[float] = []
        self.corpus_count = self.corpus_total_words = 0
        self.run: Run | None = None
        self._drained: tuple[Iterator, Corpus] | None = None
        self._first_options = options | {"callbacks": callbacks}
        if sentences is not None or corpus_file is not None:
            corpus = self._read(sentences, corpus_file)
            self.build_vocab(corpus)
            self.train(corpus)

    @property
    def wv(self) -> KeyedVectors:
        return self.weights.wv

    def __getattr__(self, name: str) -> Any:
        if name in NAMES:
            return getattr(self.settings, name)
        hint = f" Use model.wv.{name}." if hasattr(KeyedVectors, name) and not name.startswith("_") else ""
        raise AttributeError(f"Word2Vec has no attribute {name!r}.{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in NAMES:
            return super().__setattr__(name, value)
        new = dataclasses.replace(self.settings, **{name: value})
        if new.vector_size != self.vector_size or (
            len(self.vocab) and row_counts(new, 2) != row_counts(self.settings, 2)
        ):
            raise EmbedjitError(
                f"This model has {name}={getattr(self, name)}, and its weights do not fit {name}={value}."
            )
        self.settings = new

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_drained": None, "_first_options": {}, "_trim_rule": None}

    def build_vocab(
        self,
        corpus_iterable: Any = None,
        corpus_file: PathLike | None = None,
        update: bool = False,
        progress_per: int = 0,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        blend: bool = True,
        **settings: Any,
    ) -> None:
        """Counts the words and makes their rows. With `update`, known words keep theirs and add up their counts.

        With `blend`, the training that follows an update moves each known word only as far as the new text's share of
        its count. Without it, the new text has the last word, as in gensim.
        """
        refuse_unknown(settings)
        for name, value in settings.items():
            setattr(self, name, value)
        corpus = self._read(corpus_iterable, corpus_file)
        self._take_words(corpus.words, corpus.counts, update, trim_rule, blend)
        self.corpus_count, self.corpus_total_words = len(corpus), corpus.token_count

    def build_vocab_from_freq(
        self,
        word_freq: Mapping[Key, int],
        keep_raw_vocab: bool = False,
        corpus_count: int | None = None,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        self._take_words(*split_counts(word_freq), update, trim_rule, True)
        self.corpus_count, self.corpus_total_words = corpus_count or 0, int(sum(word_freq.values()))

    def _take_words(
        self, words: list[Key], counts: np.ndarray, update: bool, trim_rule: TrimRule | None, blend: bool
    ) -> None:
        trim_rule = trim_rule or self._trim_rule
        if update and len(self.vocab):
            self._require_own_keys()
            vocab = self.vocab.updated(words, counts, self.hs, trim_rule=trim_rule, **self.settings.trimming)
        elif self.run is not None:
            raise EmbedjitError("This model is trained. Pass update=True to add words, or make a new Word2Vec.")
        else:
            vocab = Vocab.select(words, counts, trim_rule=trim_rule, **self.settings.vocabulary)
            self.weights, self.frozen = Weights.empty(self.vector_size), np.zeros(0, bool)
        self.weights.grow(self.settings, vocab.words, vocab.counts)
        if not (blend and len(self.weights.old_counts)):
            self.weights.old_counts = self.vocab.counts[: len(self.vocab) * bool(blend and self.losses)]
        self.vocab, self.frozen = vocab, np.pad(self.frozen, (0, len(vocab) - len(self.frozen)))
        if self.run is not None:
            self.run.corpus = ""  # Its schedule was for another vocabulary, so it cannot be resumed.

    def warm_start(self, vectors: KeyedVectors | PathLike, freeze: bool = False) -> list[Key]:
        """Starts each of this model's words that `vectors` has from its vector there. Returns those words."""
        self._require_own_keys()
        vectors = vectors if isinstance(vectors, KeyedVectors) else KeyedVectors.load(vectors)
        if vectors.vector_size != self.vector_size:
            raise EmbedjitError(f"The vectors have size {vectors.vector_size}, and the model {self.vector_size}.")
        # A word2vec file spells integer keys as text.
        spelled = {key: theirs for key in self.wv for theirs in (str(key), key) if theirs in vectors}
        if not spelled:
            raise EmbedjitError(f"The vectors ({preview(vectors.index_to_key)}) have none of this model's words.")
        self.wv[list(spelled)] = vectors[spelled.values()]
        self.freeze(spelled if freeze else ())
        return list(spelled)

    def freeze(self, keys: Iterable[Key], frozen: bool = True) -> None:
        """These keys' vectors will not move, though others still learn from them. `frozen=False` releases them."""
        self.frozen[[self.wv.get_index(key) for key in ([keys] if isinstance(keys, Key) else keys)]] = frozen

    def train(
        self,
        corpus_iterable: Any = None,
        corpus_file: PathLike | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        word_count: int = 0,
        queue_factor: int = 2,
        report_delay: float = 1.0,
        compute_loss: bool = False,
        **options: Any,
    ) -> tuple[int, int]:
        """Trains on a fresh schedule. Returns the tokens trained on, as expected after subsampling, and those read.

        The totals, `word_count`, `queue_factor`, `report_delay` and `compute_loss` are accepted and not needed.
        `options`: `callbacks`; a `validation` corpus, and the `patience` in epochs for stopping on its loss; a
        `checkpoint` file, saved every `checkpoint_seconds` and `checkpoint_epochs`; a Dask `client`.
        """
        changes: dict[str, Any] = {"epochs": epochs, "alpha": start_alpha, "min_alpha": end_alpha}
        plan = dataclasses.replace(
            self.settings, **{name: value for name, value in changes.items() if value is not None}
        )
        corpus, options = self._read(corpus_iterable, corpus_file, options.get("client")), self._first_options | options
        fingerprint = corpus.fingerprint if options.get("checkpoint") else ""
        if fingerprint and model_file.is_unfinished(options["checkpoint"]):
            raise EmbedjitError(f"{options['checkpoint']} holds an unfinished run. Resume it (--resume), or remove it.")
        seed = derive_seed(self.seed, len(self.losses))
        self.weights.remember_old_vectors()
        self._follow(Run(fingerprint, seed, plan.epochs, plan.alpha, plan.min_alpha), corpus, **options)
        index = self.vocab.indices_of(corpus.words)
        kept = (corpus.counts * self.vocab.keep_probabilities[index])[index >= 0].sum()
        return round(kept * plan.epochs), corpus.token_count * plan.epochs

    def resume(self, corpus: Any, **options: Any) -> None:
        """Finishes the schedule of a loaded checkpoint, on the same corpus. `options` are those of `train`."""
        if self.run is None or not self.run.corpus:
            raise EmbedjitError("This model was not trained with a checkpoint, so it has no run to resume.")
        corpus = self._read(corpus, None, options.get("client"))
        if corpus.fingerprint != self.run.corpus:
            raise EmbedjitError(
                f"The corpus is not the one that this run began on. It has {corpus.token_count:,} tokens in "
                f"{len(corpus):,} sentences, and that one had {self.corpus_total_words:,} in {self.corpus_count:,}. "
                "The reading options, and on a cluster the number of workers, must be the same too."
            )
        self._follow(self.run, corpus, **options)

    def _follow(
        self,
        run: Run,
        corpus: Any,
        callbacks: Iterable[Any] = (),
        validation: Any = None,
        patience: int | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_seconds: float = 600,
        checkpoint_epochs: int = 1,
        client: Any = None,
    ) -> None:
        self._require_own_keys()
        settings = dataclasses.replace(self.settings, epochs=run.epochs, alpha=run.start_alpha, min_alpha=run.end_alpha)
        vocab, listeners = self.vocab, list(callbacks or ())
        vocab.sample, vocab.ns_exponent = settings.sample, settings.ns_exponent
        vocab.require_pairs(corpus, "corpus")
        if validation is not None:
            vocab.require_pairs(validation := as_corpus(validation), "validation corpus")
        if patience is not None and (whole_number("patience", patience, 1) and validation is None):
            raise EmbedjitError("patience needs a validation corpus (--validation) whose loss it can watch.")
        checkpoints = None
        if checkpoint:
            check_output(checkpoint)
            store.check_name(checkpoint)
            seconds = real_number("checkpoint_seconds", checkpoint_seconds, 0)
            save = functools.partial(model_file.save, self, checkpoint)
            checkpoints = Checkpoints(save, seconds, whole_number("checkpoint_epochs", checkpoint_epochs, 1))

        def notify(event: str) -> None:
            self.wv.fill_norms()
            for listener in listeners:
                getattr(listener, event, lambda _: None)(self)

        self.run, self._first_options = run, {}
        self.corpus_count, self.corpus_total_words = len(corpus), corpus.token_count
        outputs = settings.negative + 1 + settings.hs * math.log2(len(vocab) + 1)
        with self.weights.packed() as table:
            model = model_of(table, vocab, settings, self.frozen)
            make_engine = engines.local_engine if isinstance(corpus, Corpus) else type(corpus).engine
            Trainer(
                run=run,
                engine=make_engine(corpus, vocab, settings, model),
                table=table,
                tokens=corpus.token_count,
                untrained_loss=outputs * math.log(2),
                losses=self.losses,
                held_out_losses=self.validation_losses,
                held_out=None if validation is None else engines.measuring_engine(validation, vocab, settings, model),
                patience=patience,
                notify=notify,
                finish=functools.partial(self.weights.blend, vocab.counts, self.frozen),
                checkpoints=checkpoints,
            ).train()
        if not run.loss_sum and not run.stopped and len(vocab) > 1:
            log.warning("Nothing was learned: subsampling left no two words in a sentence. Set sample=0.")

    def stop(self) -> None:
        """For callbacks: ends the current call of `train` after this round."""
        if self.run is not None:
            self.run.stopped = True

    def get_latest_training_loss(self) -> float:
        """The summed loss so far in the latest call of `train`, scaled up from the windows that were measured."""
        return self.run.running_loss if self.run else 0.0

    def predict_output_word(self, context_words_list: Iterable[Key], topn: int = 10) -> list[tuple[Key, float]]:
        """The likeliest centre words for a context, with their probabilities. Unknown words are left out."""
        known = [word for word in context_words_list if word in self.vocab]
        if not self.negative or not known:
            raise EmbedjitError("predict_output_word needs a model with negative sampling, and a word that it knows.")
        scores = self.weights.outputs @ (self.wv[known].sum(axis=0) / (len(known) if self.cbow_mean else 1))
        odds = np.exp(scores - scores.max())
        return [(self.vocab.words[i], float(odds[i] / odds.sum())) for i in np.argsort(-odds, kind="stable")[:topn]]

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Writes the whole model; or only its vectors, if `format` or the ending (.bin, .txt, .vec) names a format."""
        if format_for(path, format) in (None, "safetensors"):
            model_file.save(self, path)
        else:
            self.wv.save(path, format)

    @classmethod
    def load(cls, path: PathLike, mmap: str | None = None) -> "Word2Vec":
        """Opens a stored model or checkpoint. Its weights are always mapped."""
        return model_file.load(cls, path)

    def _read(self, source: Any, corpus_file: PathLike | None, client: Any = None) -> Any:
        if (source is None) == (corpus_file is None):
            raise EmbedjitError("Give a corpus or a corpus_file, and not both.")
        source = corpus_file if source is None else source
        if isinstance(source, Iterator):  # It can be read only once, but build_vocab and train both need it.
            if self._drained is None or self._drained[0] is not source:
                self._drained = source, as_corpus(source)
            source = self._drained[1]
        return read_corpus(source, client or self._first_options.get("client"), self.workers)

    def _require_own_keys(self) -> None:
        if not len(self.vocab):
            raise EmbedjitError("The model has no vocabulary yet. Call build_vocab first.")
        if self.wv.index_to_key != self.vocab.words:
            raise EmbedjitError("The keys of model.wv were changed. Add words with build_vocab(update=True) instead.")
        if hasattr(self.wv, "vectors_lockf"):
            raise EmbedjitError("vectors_lockf has no effect here. Delete it, and call model.freeze(keys).")

    def __repr__(self) -> str:
        state = f"{len(self.losses)} epochs, loss {self.losses[-1]:.4f}" if self.losses else "untrained"
        return f"<Word2Vec: {len(self.vocab):,} words of size {self.vector_size}, {self.settings.method}, {state}>"
