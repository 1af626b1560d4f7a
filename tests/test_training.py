"""Callbacks, early stopping, checkpoints and deterministic runs."""

import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import run_python, separates_topics, topic_sentences

import embedjit
from embedjit import CallbackAny2Vec, EmbedjitError, Word2Vec

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and resource limits")
SMALL = {"vector_size": 16, "sample": 0, "epochs": 3}


@pytest.fixture(scope="module")
def larger():
    return embedjit.Corpus.from_sentences(topic_sentences(8000, "abcd", 200))


def test_callbacks_see_the_vectors_and_can_stop(topics):
    events = []

    class Watch(CallbackAny2Vec):
        def on_train_begin(self, model):
            events.append("begin")

        def on_epoch_end(self, model):
            events.append((model.wv.most_similar("a1")[0][0][0], model.get_latest_training_loss()))
            if len(model.losses) == 2:
                model.stop()

        def on_train_end(self, model):
            events.append("end")

    model = Word2Vec(topics, **SMALL, callbacks=[Watch()])
    assert events == [
        "begin",
        ("a", pytest.approx(30_000 * model.losses[0])),
        ("a", pytest.approx(30_000 * sum(model.losses))),
        "end",
    ]


def test_an_exception_in_a_callback_leaves_a_usable_model(topics):
    class Broken(CallbackAny2Vec):
        def on_epoch_end(self, model):
            raise ZeroDivisionError

    model = Word2Vec(**SMALL)
    model.build_vocab(topics)
    with pytest.raises(ZeroDivisionError):
        model.train(topics, callbacks=[Broken()])
    assert separates_topics(model.wv)
    model.train(topics, epochs=1)
    assert len(model.losses) == 2


def test_early_stopping_when_the_model_overfits():
    seen, unseen = np.random.default_rng(0).integers(300, size=(2, 100, 10))
    model = Word2Vec(seen, sg=1, epochs=200, min_count=1, sample=0, validation=unseen, patience=2, workers=1)
    assert len(model.losses) == len(model.validation_losses) == np.argmin(model.validation_losses) + 3 < 200


def test_the_held_out_loss_equals_numpy_and_changes_nothing(topics):
    settings = SMALL | {"sg": 1, "hs": 1, "negative": 0, "window": 1, "workers": 1}
    model = Word2Vec(topics, validation=[["a1", "a2"]], **settings)
    tree, expected = model.vocab.huffman, []
    for context, centre in (("a1", "a2"), ("a2", "a1")):
        path = slice(*tree.offsets[model.wv.get_index(centre) :][:2])
        scores = model.weights.nodes[tree.points[path]] @ model.wv[context]
        expected.append(np.logaddexp(0, np.where(tree.codes[path], scores, -scores)).sum())
    assert model.validation_losses[-1] == pytest.approx(np.mean(expected), rel=1e-5)
    assert (model.wv.vectors == Word2Vec(topics, **settings).wv.vectors).all()


def interrupt_at(report):
    reports = iter(range(10**6))
    return embedjit.on_progress(lambda _: next(reports) == report and signal.raise_signal(signal.SIGINT))


@pytest.mark.parametrize("threads", [{"workers": 1}, {"workers": 2, "deterministic": True}])
@pytest.mark.parametrize("report", [0, 1, 2])
def test_an_interrupted_run_resumes_to_the_same_bytes(larger, mode, threads, report, tmp_path):
    whole, broken, settings = tmp_path / "whole", tmp_path / "broken", SMALL | mode | threads
    embedjit.train(larger, checkpoint=whole, **settings)
    with pytest.raises(KeyboardInterrupt), interrupt_at(report):
        embedjit.train(larger, checkpoint=broken, **settings)
    assert not Word2Vec.load(broken).run.finished
    embedjit.train(larger, checkpoint=broken, resume=True, **settings)
    assert broken.read_bytes() == whole.read_bytes()


def test_resuming_refuses_another_corpus_or_other_settings(topics, larger, tmp_path):
    keywords = SMALL | {"checkpoint": tmp_path / "checkpoint"}
    with pytest.raises(KeyboardInterrupt), interrupt_at(0):
        embedjit.train(topics, **keywords)
    with pytest.raises(EmbedjitError, match="corpus is not the one"):
        embedjit.train(larger, resume=True, **keywords)
    with pytest.raises(EmbedjitError, match="window was 5, not 3"):
        embedjit.train(topics, resume=True, window=3, **keywords)
    with pytest.raises(EmbedjitError, match="unfinished run"):
        embedjit.train(topics, **keywords)


@pytest.mark.parametrize("workers", [2, 8])
def test_deterministic_runs_give_one_hash_under_load(larger, mode, workers):
    def run():
        return Word2Vec(larger, **SMALL, **mode, workers=workers, deterministic=True)

    models = [run(), run()]
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as load:
        try:
            models += [run(), run(), run()]
        finally:
            load.kill()
    assert len({(model.wv.vectors.tobytes(), *model.losses) for model in models}) == 1
    assert models[0].losses[-1] == pytest.approx(Word2Vec(larger, **SMALL, **mode, workers=1).losses[-1], rel=0.1)


ENDLESS = """
import sys, numpy, embedjit
ids = numpy.random.default_rng(0).integers(20_000, size=(2000, 100))
class Ready:
    def on_train_begin(self, model): print("ready", flush=True)
embedjit.train(ids, epochs=10**6, window=20, callbacks=[Ready()], checkpoint=sys.argv[1], checkpoint_epochs=999)
"""


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_and_ends_the_run(number, tmp_path):
    command = [
        sys.executable,
        "-c",
        "import signal; signal.signal(2, signal.default_int_handler)" + ENDLESS,
        tmp_path / "c",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            time.sleep(0.3)
            process.send_signal(number)
            assert process.wait(30) == -number
        finally:
            process.kill()
    run = Word2Vec.load(tmp_path / "c").run
    assert run.epoch + run.chunk > 0


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_50_kills_the_checkpoint_opens_and_resumes(larger, tmp_path):
    path, chance = tmp_path / "checkpoint", random.Random(0)
    settings = {"vector_size": 300, "sample": 0, "epochs": 60, "workers": 1, "sg": 0, "checkpoint": path}
    with pytest.raises(KeyboardInterrupt), interrupt_at(0):
        embedjit.train(larger, **settings)
    for _ in range(50):
        if not (child := os.fork()):
            try:
                embedjit.train(larger, resume=True, checkpoint_seconds=0, **settings)
            finally:
                os._exit(0)
        time.sleep(chance.uniform(0.01, 0.08))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        assert Word2Vec.load(path).run.epochs == 60
    resumed = embedjit.train(larger, resume=True, **settings)
    assert (resumed.wv.vectors == embedjit.train(larger, **settings | {"checkpoint": None}).wv.vectors).all()
    assert os.listdir(tmp_path) == ["checkpoint"]


@posix
@pytest.mark.parametrize("name", ["model.safetensors", "vectors.bin", "vectors.txt.gz"])
def test_a_full_disk_leaves_the_earlier_file(topics, name, tmp_path):
    Word2Vec(topics, epochs=1).save(tmp_path / name)
    earlier = (tmp_path / name).read_bytes()
    code = """
        import resource, sys, embedjit
        vectors = embedjit.KeyedVectors.load(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        vectors.save(sys.argv[1])
    """
    assert "The earlier file is unchanged" in run_python(code, tmp_path / name).stderr.splitlines()[-1]
    assert (tmp_path / name).read_bytes() == earlier and os.listdir(tmp_path) == [name]
