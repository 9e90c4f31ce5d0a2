"""What glibc does with freed tensors. With another C library, nothing here has any effect.

Memory that is handed back costs page faults when it is needed again: up to half of a training step.
Memory that is kept piles up, because glibc often cannot fit an aligned block where an equal one was.
"""

import ctypes
import mmap
import platform
from pathlib import Path

LARGE_CATALOGUE = 200_000
MOST_KEPT_BYTES = 4e9
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from malloc.h

_glibc = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None
if _glibc:
    _glibc.malloc.restype = _glibc.sbrk.restype = ctypes.c_size_t
    _first_heap_end = _glibc.sbrk(ctypes.c_ssize_t(0))
_largest_kept = 2**25  # where glibc's own threshold ends up
_plugs: list[ctypes.c_void_p] = []


def make_room_for(items: int) -> None:
    """For a large catalogue, hand all but small blocks back from now on. That halves the peak."""
    global _largest_kept
    if items >= LARGE_CATALOGUE:
        _largest_kept = 2**21
        _hand_back()


class ReusedMemory:
    """Within `with`, freed blocks of any size are kept for the next step of a loop."""

    def __enter__(self) -> "ReusedMemory":
        if _glibc:
            while _plugs:
                _glibc.free(_plugs.pop())
            self.start, self.needed, self.afresh = _private_bytes(), 0, True
            _glibc.mallopt(M_MMAP_MAX, 0)
            _glibc.mallopt(M_TRIM_THRESHOLD, -1)
        return self

    def bound(self) -> None:
        """Call this after each step. It hands all back once twice what a step needs has piled up."""
        if _glibc:
            grown = _private_bytes() - self.start
            if self.afresh:  # nothing had been kept, so this step needed it all
                self.needed = max(self.needed, grown)
            self.afresh = grown > min(2 * self.needed, MOST_KEPT_BYTES)
            if self.afresh:
                _glibc.malloc_trim(0)

    def __exit__(self, *error: object) -> None:
        _hand_back()
        _plug_holes()


def _hand_back() -> None:
    if _glibc:
        _glibc.mallopt(M_MMAP_MAX, 65_536)
        _glibc.mallopt(M_MMAP_THRESHOLD, _largest_kept)
        _glibc.mallopt(M_TRIM_THRESHOLD, 2 * _largest_kept)
        _glibc.malloc_trim(0)


def _plug_holes() -> None:
    """Reserve the heap's large holes. Untouched they cost nothing, but later blocks would pile up in them."""
    if _glibc:
        heap_end, size = _glibc.sbrk(ctypes.c_ssize_t(0)), 2**30
        while size >= _largest_kept:
            block = _glibc.malloc(ctypes.c_size_t(size))
            if block and _first_heap_end < block + size <= heap_end:  # else it is newly mapped
                _plugs.append(ctypes.c_void_p(block))
            else:
                _glibc.free(ctypes.c_void_p(block))
                size //= 2


def _private_bytes() -> int:
    _, resident, of_files = map(int, Path("/proc/self/statm").read_text().split()[:3])
    return (resident - of_files) * mmap.PAGESIZE
