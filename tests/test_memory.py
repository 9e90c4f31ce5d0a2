"""Counted in page faults and resident bytes, each in a process of its own."""

import platform
import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")

PREAMBLE = """
import resource
from data_prep import memory

def faults_to_fill(size=200_000_000):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * size
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
"""


def figures(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", PREAMBLE + code], capture_output=True, text=True, check=True, **options
    )
    return map(int, done.stdout.split())


def test_memory_is_reused_inside_the_block_and_handed_back_after_it():
    first, second, kept, after = figures("""
start = memory._private_bytes()
with memory.ReusedMemory() as reused:
    print(faults_to_fill())
    reused.bound()
    print(faults_to_fill())
print(memory._private_bytes() - start)
faults_to_fill()
print(faults_to_fill())
""")
    assert second < first / 10 < after and kept < 20_000_000


@pytest.mark.parametrize(("first_step", "most"), [(50_000_000, 1e9), (200_000_000, 1e8)])
def test_kept_memory_cannot_pile_up(first_step, most):
    piled, bounded = figures(f"""
memory.MOST_KEPT_BYTES = {most}
with memory.ReusedMemory() as reused:
    faults_to_fill({first_step})
    reused.bound()
    faults_to_fill()
    print(memory._private_bytes())
    reused.bound()
    print(memory._private_bytes())
""")
    assert piled - bounded > 150_000_000


def test_later_blocks_do_not_stay_in_the_holes_left_behind():
    (kept,) = figures("""
with memory.ReusedMemory():
    first, last = b"x" * 300_000_000, b"y" * 50_000_000
    del first
start = memory._private_bytes()
faults_to_fill()
print(memory._private_bytes() - start)
""")
    assert kept < 20_000_000


def test_only_the_heap_is_reserved_when_mappings_lie_below_it():
    """As they do under `ulimit -s unlimited`, which clusters often set."""
    if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the stack has a hard limit")
    (plugs,) = figures(
        "with memory.ReusedMemory(): pass\nprint(len(memory._plugs))",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (resource.RLIM_INFINITY,) * 2),
    )
    assert plugs == 0
