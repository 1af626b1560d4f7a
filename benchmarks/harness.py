"""Times two sides alternately, and prints Markdown rows."""

import gc
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKERS = 2
REPEATS = 3

_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)
missed = []


def table(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(f'{cell:.3f}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)


def check(name, passed):
    """Notes a missed bar, and returns a cell that says so."""
    if not passed:
        missed.append(name)
    return "met" if passed else "MISSED"


def timed(work, *arguments, **keywords):
    gc.collect()
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def seconds(value):
    return f"{value:.3g} s" if value >= 0.1 else f"{value * 1e3:.3g} ms"


def race_table(peer):
    table("Work", peer, "embedjit", "Ratio (range)", "Bar")


def race(name, ours, theirs, bar=2):
    """Returns both sides' last results."""
    ours()  # Compilation is timed apart, under "startup".
    times = []
    for _ in range(REPEATS):
        (their_time, their_result), (our_time, our_result) = timed(theirs), timed(ours)
        times.append((their_time, our_time, their_time / our_time))
    their_time, our_time, ratio = map(statistics.median, zip(*times))
    low, high = (pick(each[2] for each in times) for pick in (min, max))
    verdict = f"{bar}x {check(name, ratio >= bar)}"
    row(name, seconds(their_time), seconds(our_time), f"{ratio:.1f}x ({low:.1f} to {high:.1f})", verdict)
    return our_result, their_result


# A child's peak starts from its parent's size, so a small process in between starts it.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak / 1e6)
"""


def python(*arguments, env=None):
    """Runs a fresh interpreter in the scratch folder. Returns its seconds and its peak megabytes."""
    line = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, arguments)]
    return tuple(map(float, subprocess.check_output(line, cwd=SCRATCH, env=env).split()))


def command(line, *paths, env=None):
    return python("-m", "embedjit", *line.split(), *paths, "--quiet", env=env)
