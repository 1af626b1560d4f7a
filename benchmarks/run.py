"""python benchmarks/run.py [GROUP...] runs the benchmarks, by default the headline ones; "all" runs every group."""

import importlib.metadata
import platform
import sys

import harness
import llvmlite.binding
import quality
import speed

GROUPS = {group.__name__: group for group in (*speed.GROUPS, *quality.GROUPS)}

if __name__ == "__main__":
    names = list(GROUPS) if sys.argv[1:] == ["all"] else sys.argv[1:] or ["training"]
    if not set(names) <= GROUPS.keys():
        raise SystemExit(f"{__doc__}\nGroups: {' '.join(GROUPS)}")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("numba", "numpy", "scipy", "gensim"))
    cpu = llvmlite.binding.get_host_cpu_name()
    print(f"{cpu}, {platform.system()}, Python {platform.python_version()}, {versions}")
    for name in names:
        print(f"\n## {name}: {GROUPS[name].__doc__}")
        GROUPS[name]()
    raise SystemExit(f"Missed: {'; '.join(harness.missed)}" if harness.missed else 0)
