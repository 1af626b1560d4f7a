"""The stated limits on input, and the memory that a job may use."""

import contextlib
from pathlib import Path

from embedjit.errors import EmbedjitError

MAX_TOKEN_LENGTH = 1_000_000  # characters
MAX_DISTINCT_WORDS = 100_000_000
MAX_VECTOR_SIZE = 10_000
MAX_WINDOW = 100_000
MAX_NEGATIVE = 1_000
MAX_WORKERS = 1_024


def available_memory() -> int:
    """Bytes that this process can still take, within a container's quota and an address-space limit."""
    import psutil  # Here, because queries never ask and must start quickly.

    process = psutil.Process()
    room = [psutil.virtual_memory().available]
    for quota in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            room.append(int(Path(quota).read_text()) - process.memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - process.memory_info().vms)
    return max(0, min(room))


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Refuses at the start what would otherwise be killed later."""
    if needed > 2**25 and needed > (available := available_memory()):
        raise EmbedjitError(
            f"{what} needs about {show_bytes(needed)} of memory, and {show_bytes(available)} is available. {remedy}"
        )


def show_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
