"""Scores on similarity and analogy sets."""

import csv
import dataclasses
import logging
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from embedjit.errors import FormatError, one_of
from embedjit.formats import store
from embedjit.formats.files import PathLike, ending, list_files, read_block, reading, text_lines
from embedjit.keys import composed, preview

if TYPE_CHECKING:
    from embedjit.space import Space

log = logging.getLogger(__name__)

RESTRICT_VOCAB = 300_000
COSMUL_EPSILON = 1e-6

Pair = tuple[str, str, float]
Analogies = list[tuple[str, list[tuple[str, ...]]]]  # (section, its questions a : b :: c : d)

_SPOILED_SCORE = re.compile(r"n/?an?|null|none|-?inf(inity)?|#.*|.*\d[.,]\d.*", re.IGNORECASE)
_LARGEST_SET = 2**26  # bytes
_BATCH_CELLS = 2**25  # The most cosines held at once.


@dataclasses.dataclass(frozen=True)
class Score:
    """One result. `value` is None if too few items are covered."""

    set: str
    section: str | None  # None for the whole set
    measure: str  # "spearman", "3cosadd" or "3cosmul"
    value: float | None
    covered: int  # items whose words are all known
    total: int


def evaluate(
    space: "Space",
    sets: PathLike | Iterable[PathLike],
    restrict_vocab: int | None = RESTRICT_VOCAB,
    case_insensitive: bool = True,
    dummy4unknown: bool = False,
    encoding: str = "utf-8-sig",
) -> list[Score]:
    """Scores vectors on files, or folders of them, telling similarity sets from analogy sets by their content.

    An item with an unknown word is skipped, or with `dummy4unknown` counted as a miss.
    """
    scores, policy = [], (restrict_vocab, case_insensitive, dummy4unknown)
    for path in list_files(sets):
        rows = [fields for _, fields in _records(path, None, encoding) if not fields[0].startswith(":")]
        if sum(len(row) == 4 and _number(row[2]) is None for row in rows) <= len(rows) / 2:
            pairs = read_pairs(path, None, encoding)
            gold, found, known = pair_scores(space, pairs, *policy)
            scores.append(Score(str(path), None, "spearman", _spearman(gold, found), known, len(pairs)))
            continue
        analogies = read_analogies(path, encoding)
        for method in ("add", "mul"):
            outcomes = _solve(space, analogies, method, restrict_vocab, case_insensitive)
            named = [(name, part) for (name, _), part in zip(analogies, outcomes) if name]
            for section, part in [(None, np.concatenate(outcomes)), *named]:
                known = int((part != _UNKNOWN).sum())
                asked = len(part) if dummy4unknown else known
                accuracy = int((part == _RIGHT).sum()) / asked if asked else None
                scores.append(Score(str(path), section, f"3cos{method}", accuracy, known, len(part)))
    return scores


def is_set(path: PathLike) -> bool:
    """Whether a path is a folder, or a file whose lines start with two words, as a set's do and vectors' do not."""
    if os.path.isdir(path):
        return True
    if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SET or store.is_stored(path):
        return False
    with reading(path) as file:
        lines = read_block(file, path, 4096).decode("latin-1").splitlines()[:-1]
    rows = [re.split(r"[ \t,;|]+", line.strip()) for line in lines if line.strip() and line[0] not in "#:"]
    fitting = [3 <= len(row) <= 6 and _number(row[1]) is None for row in rows]
    return ending(path) != ".bin" and sum(fitting) >= len(rows) / 2


def _records(path: PathLike, delimiter: str | None, encoding: str) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and fields, without comments, blank lines and empty trailing cells."""
    lines = [(n, composed(line)) for n, line in enumerate(text_lines(path, encoding), 1) if not line.startswith("#")]
    if delimiter is None:
        filled = [line for _, line in lines if line.strip() and not line.startswith(":")]
        marks = (mark for mark in "\t;|," if sum(line.count(mark) >= 2 for line in filled) > len(filled) / 2)
        delimiter = next(marks, " ")
    for number, line in lines:
        # Quotes are a spreadsheet's only where they wrap a whole cell; a lone one is a word.
        quoting: Any = csv.QUOTE_NONE if line.count('"') % 2 else csv.QUOTE_MINIMAL
        cells = line.split() if delimiter == " " else next(csv.reader([line], delimiter=delimiter, quoting=quoting), [])
        fields = [cell.strip() for cell in cells]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield number, fields


def _number(text: str) -> float | None:
    try:
        value = float(unicodedata.normalize("NFKC", text).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def read_pairs(path: PathLike, delimiter: str | None = None, encoding: str = "utf-8-sig") -> list[Pair]:
    """Lines of two words and a score. Titles and headers may come before the first."""
    pairs: list[Pair] = []
    skipped = []
    for number, fields in _records(path, delimiter, encoding):
        score = _number(fields[2]) if len(fields) == 3 else None
        if score is not None and all(fields):
            pairs.append((fields[0], fields[1], score))
        elif pairs or (len(fields) == 3 and _SPOILED_SCORE.fullmatch(fields[2])):
            raise FormatError(f"{path}, line {number}: expected two words and a score, but found {fields!r:.80}.")
        else:
            skipped.append(fields)
    if not pairs:
        raise FormatError(f"{path} has no line of two words and a score, so it is not a similarity set.")
    _warn_of_titles(path, skipped[:-1] if skipped and len(skipped[-1]) == 3 else skipped)  # A header is usual.
    return pairs


def read_analogies(path: PathLike, encoding: str = "utf-8-sig") -> Analogies:
    """Lines of four words, perhaps in sections that start with ": name"."""
    sections: Analogies = [("", [])]
    skipped = []
    for number, fields in _records(path, None, encoding):
        if fields[0].startswith(":") and len(fields) != 4:
            sections.append((" ".join(fields).lstrip(": "), []))
        elif len(fields) == 4:
            sections[-1][1].append(tuple(fields))
        elif len(sections) > 1 or sections[0][1]:
            raise FormatError(f"{path}, line {number}: expected four words, but found {fields!r:.80}.")
        else:
            skipped.append(fields)
    if not any(questions for _, questions in sections):
        raise FormatError(f"{path} has no line of four words, so it is not an analogy set.")
    _warn_of_titles(path, skipped)
    return [(name, questions) for name, questions in sections if name or questions]


def _warn_of_titles(path: PathLike, skipped: list[list[str]]) -> None:
    """A spoiled first item looks like a title."""
    if skipped:
        log.warning("%s: skipped as titles: %s.", path, preview([" ".join(fields) for fields in skipped]))


def _folding(case_insensitive: bool) -> Callable[[str], str]:
    return str.upper if case_insensitive else str


def _first_spellings(space: "Space", limit: int | None, case_insensitive: bool) -> tuple[dict[str, int], list[str]]:
    """Each key as the sets would spell it, and the commonest row for each spelling."""
    spellings = list(map(_folding(case_insensitive), map(composed, map(str, space.index_to_key[:limit]))))
    return dict(zip(reversed(spellings), range(len(spellings) - 1, -1, -1))), spellings


def pair_scores(
    space: "Space", pairs: list[Pair], limit: int | None, case_insensitive: bool, dummy4unknown: bool
) -> tuple[np.ndarray, np.ndarray, int]:
    """People's scores, the cosines, and the number of pairs whose words are known."""
    row_of, fold = _first_spellings(space, limit, case_insensitive)[0], _folding(case_insensitive)
    rows = np.array([[row_of.get(fold(word), -1) for word in pair[:2]] for pair in pairs])
    known, gold, found = (rows >= 0).all(axis=1), np.array([pair[2] for pair in pairs]), np.zeros(len(pairs))
    found[known] = space.pair_cosines(*rows[known].T)
    used = known | dummy4unknown
    return gold[used], found[used], int(known.sum())


def _spearman(gold: np.ndarray, found: np.ndarray) -> float | None:
    from scipy import stats

    return float(stats.spearmanr(gold, found).statistic) if len(set(gold)) > 1 and len(set(found)) > 1 else None


_WRONG, _RIGHT, _UNKNOWN = range(3)


def analogy_sections(
    space: "Space", analogies: Analogies, method: str, limit: int | None, case_insensitive: bool, dummy4unknown: bool
) -> list[dict[str, Any]]:
    """The outcome in gensim's form."""
    one_of("similarity_function", method, ("add", "mul"))
    fold, sections = _folding(case_insensitive), []
    total: dict[str, Any] = {"section": "Total accuracy", "correct": [], "incorrect": []}
    for (name, questions), outcomes in zip(analogies, _solve(space, analogies, method, limit, case_insensitive)):
        section: dict[str, Any] = {"section": name, "correct": [], "incorrect": []}
        for question, outcome in zip(questions, outcomes.tolist()):
            if outcome != _UNKNOWN or dummy4unknown:
                for record in (section, total):
                    record["correct" if outcome == _RIGHT else "incorrect"].append(tuple(map(fold, question)))
        sections.append(section)
    return [*sections, total]


def _solve(
    space: "Space", analogies: Analogies, method: str, limit: int | None, case_insensitive: bool
) -> list[np.ndarray]:
    """The outcome of each question, by section. Sets reuse few words, so each word's cosines are found once."""
    (row_of, spellings), fold = _first_spellings(space, limit, case_insensitive), _folding(case_insensitive)
    first_row = np.array([row_of[spelling] for spelling in spellings], int)
    variants: dict[int, list[int]] = {}  # No spelling of a question's own words may answer it.
    for row in np.flatnonzero(first_row != np.arange(len(first_row))).tolist():
        variants.setdefault(int(first_row[row]), []).append(row)
    directionless = np.flatnonzero(space.norms[:limit] == 0)

    rows = [[row_of.get(fold(word), -1) for word in question] for _, part in analogies for question in part]
    outcomes = np.full(len(rows), _UNKNOWN)
    for words, batch in _batches(rows, max(16, _BATCH_CELLS // max(1, len(spellings)))):
        cosines = space.row_cosines(np.array(words), limit)
        if method == "mul":
            cosines += 1
            cosines /= 2
        cosines_of, last_pair = dict(zip(words, cosines)), None
        for question in batch:
            a, b, c, expected = rows[question]
            if (a, b) != last_pair:
                x, y, last_pair = cosines_of[a], cosines_of[b], (a, b)
                relation = y - x if method == "add" else y / (x + np.float32(COSMUL_EPSILON))
            scores = relation + cosines_of[c] if method == "add" else relation * cosines_of[c]
            scores[[a, b, c, *(row for word in (a, b, c) for row in variants.get(word, ()))]] = -np.inf
            scores[directionless] = -np.inf
            best = scores.argmax()
            outcomes[question] = _RIGHT if first_row[best] == expected and scores[best] > -np.inf else _WRONG
    return np.split(outcomes, np.cumsum([len(part) for _, part in analogies])[:-1])


def _batches(rows: list[list[int]], most_words: int) -> Iterator[tuple[list[int], list[int]]]:
    """Runs of answerable questions that ask about at most `most_words` words, with those words."""
    words: set[int] = set()
    batch: list[int] = []
    for question, row in enumerate(rows):
        if min(row) >= 0:
            if len(words) + 3 > most_words:
                yield list(words), batch
                words, batch = set(), []
            words.update(row[:3])
            batch.append(question)
    if batch:
        yield list(words), batch
