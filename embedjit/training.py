"""A call of `train`: its schedule, its rounds, and what is checked and saved between them."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable

import numpy as np

from embedjit import progress
from embedjit.draws import derive_seed
from embedjit.engines import Engine
from embedjit.errors import DivergedError
from embedjit.interruptions import Interruptions
from embedjit.team import Stretch
from embedjit.weights import is_sound

log = logging.getLogger(__name__)

_HOPELESS = 20  # A loss this many times that of untrained weights does not come back.


@dataclasses.dataclass
class Run:
    """A schedule and the position in it: all that a checkpoint needs beside the weights."""

    corpus: str  # a fingerprint; empty if the run saves no checkpoint
    seed: int
    epochs: int
    start_alpha: float
    end_alpha: float
    epoch: int = 0  # finished
    chunk: int = 0  # finished in this epoch
    tally: tuple[float, ...] = (0.0, 0.0, 0.0)  # this epoch's measured loss, predictions measured, and predictions
    loss_sum: float = 0.0  # of the finished epochs
    best_held_out: float | None = None
    stale_epochs: int = 0  # since the held-out loss was at its best
    stopped: bool = False

    @property
    def finished(self) -> bool:
        return self.stopped or self.epoch == self.epochs

    @property
    def epoch_loss(self) -> float:
        """The mean loss of a prediction, so far in this epoch."""
        return self.tally[0] / self.tally[1] if self.tally[1] else math.nan

    @property
    def running_loss(self) -> float:
        return self.loss_sum + (self.epoch_loss * self.tally[2] if self.tally[1] else 0)

    def rate_at(self, part_of_epoch: float) -> float:
        return self.start_alpha + (self.end_alpha - self.start_alpha) * (self.epoch + part_of_epoch) / self.epochs

    def note_held_out(self, loss: float, patience: int | None) -> None:
        if self.best_held_out is None or loss < self.best_held_out:
            self.best_held_out, self.stale_epochs = loss, 0
        else:
            self.stale_epochs += 1
        if patience is not None and self.stale_epochs >= patience and not self.finished:
            log.info("Stopping after epoch %d: the held-out loss has not fallen for %d.", self.epoch, patience)
            self.stopped = True


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    save: Callable[[], None]
    seconds: float
    epochs: int


@dataclasses.dataclass
class Trainer:
    """Takes a `Run` to its end."""

    run: Run
    engine: Engine
    table: np.ndarray
    tokens: int  # in an epoch
    untrained_loss: float
    losses: list[float]
    held_out_losses: list[float]
    held_out: Engine | None
    patience: int | None
    notify: Callable[[str], None]  # calls the callbacks
    finish: Callable[[], None]  # a last change to the weights
    checkpoints: Checkpoints | None

    def train(self) -> None:
        self.engine.train(0, 0, Stretch(0, 0.0, 0.0))  # Compiles now, before Ctrl-C has to wait.
        self._saved_at = time.monotonic()
        with Interruptions(self._save_on_interruption) as self._interruptions:
            self.notify("on_train_begin")
            while not self.run.finished:
                self._train_epoch()
            self._check_weights()
            with self._interruptions.held():
                self.finish()
            self._checkpoint()
            self.notify("on_train_end")

    def _train_epoch(self) -> None:
        run, checkpoints = self.run, self.checkpoints
        if run.chunk == 0:
            self.notify("on_epoch_begin")
        while run.chunk < self.engine.chunks:
            if run.stopped:
                return
            with self._interruptions.held():
                self._train_round()
            if checkpoints and time.monotonic() - self._saved_at > checkpoints.seconds:
                self._checkpoint()
        held_out_loss = mean_loss(self.held_out) if self.held_out else None
        with self._interruptions.held():
            self._close_epoch(held_out_loss)
        if checkpoints and run.epoch % checkpoints.epochs == 0 and not run.finished:
            self._checkpoint()
        self.notify("on_epoch_end")

    def _train_round(self) -> None:
        run, chunks = self.run, self.engine.chunks
        last = min(chunks, run.chunk + self.engine.round_size(run.epoch * chunks + run.chunk, run.epochs))
        stretch = Stretch(derive_seed(run.seed, run.epoch), run.rate_at(run.chunk / chunks), run.rate_at(last / chunks))
        tally = self.engine.train(run.chunk, last, stretch)
        run.chunk, run.tally = last, tuple((run.tally + tally).tolist())
        if run.tally[1] and not run.epoch_loss < _HOPELESS * self.untrained_loss:
            raise self._diverged(f"the loss reached {run.epoch_loss:.3g}")
        note = f"epoch {run.epoch + 1}/{run.epochs}, loss {run.epoch_loss:.4f}"
        done = self.tokens * (run.epoch + last / chunks)
        progress.report("Training", done, self.tokens * run.epochs, "tokens", note)

    def _close_epoch(self, held_out_loss: float | None) -> None:
        run = self.run
        self.losses.append(run.epoch_loss)
        run.epoch, run.chunk, run.loss_sum, run.tally = run.epoch + 1, 0, run.running_loss, Run.tally
        if held_out_loss is not None:
            log.info("Epoch %d: loss %.4f, held-out loss %.4f", run.epoch, self.losses[-1], held_out_loss)
            self.held_out_losses.append(held_out_loss)
            run.note_held_out(held_out_loss, self.patience)

    def _check_weights(self) -> None:
        """The loss is only a sample, so it can miss a few ruined rows."""
        if not is_sound(self.table):
            raise self._diverged("some weights are out of range")

    def _diverged(self, symptom: str) -> DivergedError:
        epoch, rate = min(self.run.epoch + 1, self.run.epochs), self.run.start_alpha
        return DivergedError(
            f"Training diverged in epoch {epoch}: {symptom}. The learning rate, alpha={rate:g}, is too high for this "
            f"corpus; try alpha={min(0.025, rate / 2):g}."
        )

    def _checkpoint(self) -> None:
        if self.checkpoints:
            with self._interruptions.held():
                self._check_weights()
                self.checkpoints.save()
            self._saved_at = time.monotonic()

    def _save_on_interruption(self) -> None:
        if self.checkpoints:
            self._checkpoint()
            log.warning("Interrupted in epoch %d. The checkpoint is saved.", min(self.run.epoch + 1, self.run.epochs))


def mean_loss(engine: Engine) -> float:
    """The loss of a prediction, over one pass that learns nothing. Each call draws the same windows and negatives."""
    step = engine.round_size(0, 1)
    rounds = (engine.train(at, at + step, Stretch(0, 0.0, 0.0)) for at in range(0, engine.chunks, step))
    loss, measured, _ = sum(rounds, np.zeros(3)).tolist()
    return loss / measured if measured else math.nan
