"""Real English with no download: the docstrings of Python's own library, NumPy and SciPy."""

import importlib.util
import os
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from embedjit.corpus.corpus import Corpus, TextFiles

QUERIES = ("matrix", "file", "integer", "error", "thread")

_DOCSTRING = re.compile(r'"""(.*?)"""', re.DOTALL)
_NOT_PROSE = re.compile(r"^.*(>>>|\.\.\.|[=\\\[{|]|---|://).*$", re.MULTILINE)
_SKIPPED = {"site-packages", "dist-packages", "test", "tests", "__pycache__"}


def demo_corpus() -> Corpus:
    return TextFiles((), tokenizer="words", lowercase=True).encode(map(_prose, _sources()))


def _sources() -> Iterator[Path]:
    packages = [importlib.util.find_spec(name) for name in ("numpy", "scipy")]
    for root in [sysconfig.get_path("stdlib"), *(os.path.dirname(str(spec.origin)) for spec in packages if spec)]:
        for folder, subfolders, files in os.walk(root):
            subfolders[:] = sorted(set(subfolders) - _SKIPPED)
            yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def _prose(source: Path) -> str:
    """A paragraph on each line."""
    docstrings = "\n\n".join(_DOCSTRING.findall(source.read_text("utf-8", "replace")))
    return "".join(part.replace("\n", " ") + "\n" for part in _NOT_PROSE.sub("", docstrings).split("\n\n"))
