"""embedjit word2vec: word2vec.c's command line, on the same training code."""

import logging
from typing import Any

import click
from click import option

from embedjit.cli import files
from embedjit.cli.base import command
from embedjit.errors import EmbedjitError
from embedjit.formats.files import write_lines

log = logging.getLogger(__name__)

_SWITCH = click.IntRange(0, 1)


@command
@option("-train", "corpus_path", required=True, metavar="FILE", help="The text.")
@option("-output", metavar="FILE", help="Where to write the vectors or the classes.")
@option("-size", "vector_size", type=int, help="[default: 100]")
@option("-window", type=int, help="[default: 5]")
@option("-sample", type=float, help="[default: 0.001]")
@option("-hs", type=_SWITCH, help="Hierarchical softmax.  [default: 0]")
@option("-negative", type=int, help="[default: 5]")
@option("-threads", "workers", type=int, help="[default: all usable cores]")
@option("-iter", "epochs", type=int, help="[default: 5]")
@option("-min-count", type=int, help="[default: 5]")
@option("-alpha", type=float, help="[default: 0.05 for CBOW, 0.025 for skip-gram]")
@option("-classes", type=click.IntRange(0), help="Write this many k-means classes in place of vectors.")
@option("-debug", type=int, help="0 shows no messages.  [default: 2]")
@option("-binary", type=_SWITCH, help="[default: 0]")
@option("-save-vocab", metavar="FILE", help="Write the words and their counts.")
@option("-read-vocab", metavar="FILE", help="Take the words and their counts from here.")
@option("-cbow", type=_SWITCH, help="0 is skip-gram.  [default: 1]")
def word2vec(
    corpus_path: str,
    output: str | None = None,
    classes: int = 0,
    debug: int = 2,
    binary: int = 0,
    save_vocab: str | None = None,
    read_vocab: str | None = None,
    cbow: int = 1,
    **settings: Any,
) -> None:
    """Take word2vec.c's command line, with its defaults."""
    if not (output or save_vocab):
        raise click.UsageError("Give -output, or at least -save-vocab.")
    files.check_outputs(filter(None, [output, save_vocab]), filter(None, [corpus_path, read_vocab]))
    if not debug:
        logging.getLogger("embedjit").setLevel(logging.WARNING)

    from embedjit.corpus import TextFiles
    from embedjit.formats.word2vec import read_counts
    from embedjit.word2vec import Word2Vec

    alpha = settings.setdefault("alpha", 0.05 if cbow else 0.025)
    model = Word2Vec(sg=1 - cbow, min_alpha=alpha * 1e-4, **settings)
    corpus = TextFiles(corpus_path, surely_text=True).to_corpus()
    if read_vocab:
        model.build_vocab_from_freq({word: n for word, n in read_counts(read_vocab).items() if word != "</s>"})
    else:
        model.build_vocab(corpus)
    words = model.vocab.words
    log.info("Vocab size: %d; words in train file: %d", len(words), corpus.token_count)
    if classes > len(words):
        raise EmbedjitError(f"-classes {classes} is more than the {len(words):,} words.")
    if save_vocab:
        write_lines(save_vocab, map("{} {}".format, words, model.vocab.counts.tolist()))
    if output:
        model.train(corpus)
        if classes:
            write_lines(output, map("{} {}".format, words, model.wv.clusters(classes).tolist()))
        else:
            model.wv.save_word2vec_format(output, binary=bool(binary))
