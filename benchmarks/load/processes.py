"""What a server's process uses, from Linux's /proc."""

import os
import re
from pathlib import Path

from tests.support.server import Server


def cpu_seconds(server: Server) -> float:
    """With the children that have ended, such as those that read Parquet."""
    ticks = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def megabytes(server: Server, name: str = "VmRSS") -> float:
    """Resident memory or, with `VmHWM`, its peak."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{name}:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def reset_peak(server: Server) -> None:
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
