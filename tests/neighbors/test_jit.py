"""Each test would notice numba dropping something that `jit.py` relies on."""

import subprocess
import sys

import numpy as np
from numba import njit

from gsla4rec.neighbors.jit import borrowing_kernel, kernel, prefetch

CALLEE = "from gsla4rec.neighbors.jit import inlined\n@inlined\ndef one(): return {}\n"
CALLER = """
from callee import one
from gsla4rec.neighbors.jit import kernel
@kernel
def call(): return one()
print(call(), call.stats.cache_hits.total())
"""


def test_a_cached_kernel_is_compiled_again_when_a_callee_in_another_file_changes(tmp_path):
    def result_and_cache_hits(returned):
        (tmp_path / "callee.py").write_text(CALLEE.format(returned))
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    (tmp_path / "caller.py").write_text(CALLER)

    assert [result_and_cache_hits(n) for n in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_borrowing_kernel_counts_no_references():
    def llvm(decorate):
        scope = {}  # a function with no file cannot be cached, and still compiles
        exec("def pick(a, b, first): return (a if first else b)[1:].sum()", scope)
        compiled = decorate(scope["pick"])
        assert compiled(np.ones(3), np.ones(4), False) == 3
        return compiled.inspect_llvm(compiled.signatures[0])

    assert "@NRT_decref" in llvm(kernel)
    assert "@NRT_decref" not in llvm(borrowing_kernel)


def test_prefetch_compiles_to_a_hint_and_may_point_anywhere():
    @njit
    def first(array):
        prefetch(array, 10**12)
        return array[0]

    assert first(np.ones(1)) == 1
    assert "llvm.prefetch" in first.inspect_llvm(first.signatures[0])
