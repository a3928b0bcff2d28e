"""Read-only system information: load, memory, disks, battery and processes."""

import contextlib
import platform
import time
from datetime import timedelta
from typing import Literal

import psutil
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("System information", log_level="WARNING")
READ_ONLY = ToolAnnotations(read_only_hint=True)
SAMPLE_SECONDS = 0.3
MAX_LISTED_PROCESSES = 8


@server.tool(annotations=READ_ONLY)
def overview() -> str:
    """Tell the operating system, processor load, memory in use and time since the computer started."""
    memory, load = psutil.virtual_memory(), psutil.cpu_percent(SAMPLE_SECONDS)
    return (
        f"System: {platform.platform(terse=True)} ({platform.machine()})\n"
        f"Processor: {psutil.cpu_count()} logical cores, {load:.0f}% busy\n"
        f"Memory: {_format_size(memory.available)} free of {_format_size(memory.total)}\n"
        f"Running for: {timedelta(seconds=int(time.time() - psutil.boot_time()))}"
    )


@server.tool(annotations=READ_ONLY)
def disks() -> str:
    """Tell how much space is free on each disk."""
    mounts = {"": "/"} if psutil.POSIX else {}  # in a container, no listed partition holds /
    for disk in psutil.disk_partitions():
        if disk.fstype != "squashfs":  # a read-only image, which is always full
            mounts.setdefault(disk.device, disk.mountpoint)
    lines = []
    for mount in dict.fromkeys(mounts.values()):
        with contextlib.suppress(OSError):  # such as an empty card reader
            usage = psutil.disk_usage(mount)
            lines.append(f"{mount}: {_format_size(usage.free)} free of {_format_size(usage.total)}")
    return "\n".join(lines)


@server.tool(annotations=READ_ONLY)
def battery() -> str:
    """Tell the battery's charge, whether it is charging, and how long it will last."""
    state = None
    with contextlib.suppress(FileNotFoundError):  # Linux with no power supply class
        state = psutil.sensors_battery()
    if state is None:
        return "This computer has no battery."
    if state.power_plugged:
        return f"The battery is at {state.percent:.0f}% and plugged in."
    remaining_text = f", with about {state.secsleft // 60} minutes left" if state.secsleft > 0 else ""
    return f"The battery is at {state.percent:.0f}%{remaining_text}."


@server.tool(annotations=READ_ONLY)
def busiest(by: Literal["processor", "memory"] = "processor") -> str:
    """List the programs that use the most processor time or memory."""
    list(psutil.process_iter(["cpu_percent"]))  # cpu_percent is relative to the previous call
    time.sleep(SAMPLE_SECONDS)
    rows = [
        (info["cpu_percent"] or 0, info["memory_info"].rss, info["name"])
        for process in psutil.process_iter(["name", "cpu_percent", "memory_info"])
        if process.pid and (info := process.info)["memory_info"]  # pid 0 is the Windows idle process
    ]
    rows.sort(key=lambda row: row[1:] if by == "memory" else row, reverse=True)
    return "\n".join(
        f"{name}: {load:.0f}% of a core, {_format_size(rss)}"
        for load, rss, name in rows[:MAX_LISTED_PROCESSES]
    )


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 2**30:.1f} GiB" if byte_count >= 2**30 else f"{byte_count / 2**20:.0f} MiB"


if __name__ == "__main__":
    server.run()
