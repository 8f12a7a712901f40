"""Keeps calls from hanging in a forked process.

A child inherits gRPC's state without its threads. If they had started, each call there
waits forever, on a new channel too, and whatever its timeout.
"""

import contextlib
import os
from pathlib import Path

_started = False
_inherited = False


def is_grpc_usable() -> bool:
    return not _inherited


def start_grpc() -> None:
    """Call it before each use of gRPC. It raises where that would hang."""
    global _started
    if _inherited:
        raise RuntimeError(
            "gRPC cannot be used in this process, which was forked after its parent had started "
            "gRPC. Make the parent's first call after the fork, or start processes with 'spawn', "
            "as in DataLoader(..., multiprocessing_context='spawn')"
        )
    _started = True


def _before_fork() -> None:
    """Another library may have started gRPC, which its threads' names show."""
    global _started
    for name in () if _started else Path("/proc/self/task").glob("*/comm"):
        # A thread may end meanwhile.
        with contextlib.suppress(OSError):
            _started |= name.read_bytes().startswith((b"event_engine", b"grpc_"))


def _after_fork() -> None:
    global _inherited
    _inherited = _started


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
