"""Tunes the C library's memory allocator for large images. Without glibc, it does nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8  # from malloc.h


def reuse_freed_memory() -> None:
    """Each frame needs the same buffers as the last. Getting them back from the kernel every
    time costs a tenth of a layer's time. With one pool, any thread can reuse them."""
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_TRIM_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """For a command that runs through files: it reuses even whole frames, at a higher peak than
    a box can afford."""
    reuse_freed_memory()
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_MAX, 0)
        _GLIBC.mallopt(_TRIM_THRESHOLD, 256 << 20)


def release_freed_memory() -> None:
    """For after work whose buffers will not be needed again, such as loading a model."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
