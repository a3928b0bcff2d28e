"""Each main feature through HTTP, the CLI, MCP and the window: small, usual, and ten times the usual size.

    uv run python -m benchmarks.interfaces [FEATURE ...] [--through http cli mcp window] [--runs 3]

The app runs in this process, on an isolated X desktop, with a real browser and editor, a scripted model
and a fake remote agent. Each figure is the minimum over the runs, after one warm-up run. CPU time
covers this process and its descendants, the model included. "Growth" is the CPU time at ten times the
usual size over that at the usual size, so above 10 a feature grows faster than its input. "Gap" is what an
interface adds to HTTP's time at the largest size.
"""

import argparse
import contextlib
import os
import time

import psutil
from PySide6.QtWidgets import QApplication

from benchmarks.interfaces.bench import INTERFACES, InterfaceBenchmark, start_isolated_desktop
from benchmarks.interfaces.features import FEATURES


def get_cpu_seconds():
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # includes reaped child processes
    return total


def measure_feature(feature, size, interfaces, run_count):
    """Return the minimum wall time and CPU time of each interface, in milliseconds."""

    def measure_once(operation):
        bench.before_each()
        bench.model.requests.clear()
        cpu, start_time = get_cpu_seconds(), time.perf_counter()
        operation()
        return (time.perf_counter() - start_time) * 1000, (get_cpu_seconds() - cpu) * 1000

    best_times = {}
    with InterfaceBenchmark() as bench:
        for name, operation in feature(bench, size).items():
            if name in interfaces:
                with bench.open_interface(name):
                    measure_once(operation)
                    best_times[name] = [
                        min(times)
                        for times in zip(*(measure_once(operation) for _ in range(run_count)), strict=True)
                    ]
    return best_times


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("features", nargs="*", help=", ".join(FEATURES))
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.features) - set(FEATURES):
        parser.error(f"no such feature: {', '.join(unknown)}")
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QApplication([])
    print("| Feature | Through | Small, ms | Usual, ms | Ten times, ms | Its CPU, ms | Growth | Gap, ms |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for feature_name, (feature, unit, small_size, usual_size) in FEATURES.items():
        if options.features and feature_name not in options.features:
            continue
        sizes = small_size, usual_size, usual_size * 10
        small, middle, large = (
            measure_feature(feature, size, options.through, options.runs) for size in sizes
        )
        title = f"{feature_name}: {', '.join(map(str, sizes))} {unit}"
        for name, (wall, cpu) in large.items():
            growth = cpu / max(middle[name][1], 10)  # the system counts CPU time in steps of 10 ms
            gap = f"{wall - large['http'][0]:+.0f}" if name != "http" and "http" in large else ""
            times = f"{small[name][0]:.0f} | {middle[name][0]:.0f} | {wall:.0f} | {cpu:.0f}"
            print(f"| {title} | {name} | {times} | {growth:.1f} | {gap} |", flush=True)
    application.quit()


if __name__ == "__main__":
    with start_isolated_desktop():
        main()
