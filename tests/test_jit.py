"""Numba's traps: threading layers, forks, the cache, and other processors."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import run_python

import embedjit


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.parametrize("layer", ["workqueue", "omp"])
def test_python_threads_and_forked_children(layer):
    code = """
        import multiprocessing, numpy, embedjit
        from concurrent.futures import ThreadPoolExecutor
        def work(seed):
            ids = numpy.random.default_rng(seed).integers(500, size=(2000, 50))
            embedjit.pmi_matrix(embedjit.cooccurrences(ids))
            return len(embedjit.Word2Vec(ids, workers=3, epochs=2).wv)
        sizes = [work(0)]
        with ThreadPoolExecutor(2) as pool:
            others = pool.map(work, range(4))
            sizes += [work(1), *others]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            sizes += pool.map(work, range(2))
        print(sizes)
    """
    result = run_python(code, NUMBA_THREADING_LAYER=layer)
    if "No threading layer could be loaded" in result.stderr:
        pytest.skip(f"{layer} is not installed")
    assert result.stdout == f"{[500] * 8}\n", result.stderr


USE_A_KERNEL = """
    import logging, sys
    logging.basicConfig(level="INFO")
    sys.path.insert(0, sys.argv[1])
    from embedjit.huffman import Huffman, np
    print(Huffman.from_counts(np.array([3, 2, 1])).word_links.tolist())
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(Path(embedjit.__file__).parent, tmp_path / "embedjit", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def compiles(folder, **environment):
    result = run_python(USE_A_KERNEL, folder, **{"NUMBA_CACHE_DIR": ""} | environment)
    assert result.stdout == "[0, 3, 2]\n", result.stderr
    return "Compiling" in result.stderr


def test_the_cache_follows_every_kernel_file_and_survives_damage(copy):
    assert compiles(copy)
    assert not compiles(copy)
    with open(copy / "embedjit/simd.py", "a") as file:
        file.write("\n")
    assert compiles(copy)
    for index in copy.rglob("*.nbi"):
        index.write_bytes(index.read_bytes()[:20])
    assert compiles(copy)
    assert not compiles(copy)


def test_an_install_with_nowhere_to_write(copy):
    (blocked := copy / "embedjit/__pycache__").touch()  # A file in a folder's place stops even root.
    assert compiles(copy, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))


def test_help_and_queries_do_not_import_numba(here):
    embedjit.Word2Vec("corpus.txt", epochs=1).save("model.safetensors")
    code = """
        import sys
        from embedjit.cli import main
        for line in ("--help", "train --help", "similar model.safetensors a1", "info model.safetensors"):
            main(line.split(), standalone_mode=False)
        print(sorted({"numba", "scipy", "rich"} & sys.modules.keys()))
    """
    assert run_python(code).stdout.endswith("\n[]\n")


def test_the_vector_operations_compile_for_arm():
    import llvmlite.binding as llvm
    import numba
    import numpy as np

    from embedjit import simd, step

    @numba.njit(_nrt=False, no_cpython_wrapper=False)
    def probe(rows, signs, scores):
        simd.prefetch(simd.take_ticket(rows))
        step.score(rows, 3, step.tile_at(rows, 3), 16, simd.address_of(scores))
        step.to_gradients(simd.address_of(scores), 3, simd.address_of(signs), 0.1)
        step.descend(rows, 3, step.tile_at(rows, 3), simd.address_of(scores), 16)

    probe.compile(tuple(map(numba.typeof, (np.zeros(1, np.int64), *np.zeros((2, 1), np.float32)))))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    module = llvm.parse_assembly(probe.inspect_llvm(probe.signatures[0]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert "fmla" in machine.emit_assembly(module)
