"""Counted in page faults and resident bytes, each in a process of its own."""

import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")

PREAMBLE = """
import resource
from data_prep.runtime import memory

def faults_to_fill(size=200_000_000):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * size
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
"""


def figures(code):
    done = subprocess.run([sys.executable, "-c", PREAMBLE + code], capture_output=True, text=True, check=True)
    return map(int, done.stdout.split())


def test_memory_is_reused_inside_the_block_and_handed_back_after_it():
    first, second, kept, after = figures("""
start = memory._private_bytes()
kept = memory.KeptMemory()
print(faults_to_fill())
kept.bound()
print(faults_to_fill())
memory.hand_back()
print(memory._private_bytes() - start)
faults_to_fill()
print(faults_to_fill())
""")
    assert second < first / 10 < after and kept < 20_000_000


@pytest.mark.parametrize(("first_step", "most"), [(50_000_000, 1e9), (200_000_000, 1e8)])
def test_kept_memory_cannot_pile_up(first_step, most):
    piled, bounded = figures(f"""
memory.MOST_KEPT_BYTES = {most}
kept = memory.KeptMemory()
faults_to_fill({first_step})
kept.bound()
faults_to_fill()
print(memory._private_bytes())
kept.bound()
print(memory._private_bytes())
""")
    assert piled - bounded > 150_000_000
