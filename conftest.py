"""Settings that make the suite quicker, and change nothing that it checks."""

import gc
import os

# Set before NumPy loads: the tests already run on every core, where BLAS's idle threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

COMPILES_ALL = "test_after_warmup_a_job_compiles_nothing"
COMPILES_APART = "test_kernels_compiled_for_avx2_give_the_same_bits"


def pytest_collection_modifyitems(items):
    """Two workers start on half of the tests each: one fills the cache of kernels while the other needs none."""
    for name, place in ((COMPILES_ALL, 0), (COMPILES_APART, len(items) // 2)):
        for item in [item for item in items if item.name == name]:
            items.remove(item)
            items.insert(place, item)


def pytest_collection_finish():
    """The libraries and the tests themselves last, so the collector need not walk them again and again."""
    gc.freeze()
    gc.set_threshold(20_000)
