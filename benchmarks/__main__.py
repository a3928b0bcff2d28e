"""Runs every benchmark that needs no real model, one after another.

uv run --group benchmarks python -m benchmarks
"""

import os
import subprocess
import sys

BENCHMARK_NAMES = (
    "spine",
    "app",
    "browser_steps",
    "desktop",
    "routines",
    "tables",
    "swarm",
    "knowledge",
    "plugins",
    "interfaces",
    "load",
)

failed_names = []
for name in BENCHMARK_NAMES:
    print(f"\n## {name}\n", flush=True)
    environment = {"QT_QPA_PLATFORM": "offscreen", **os.environ}
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"], env=environment):
        failed_names.append(name)
sys.exit(f"Failed: {', '.join(failed_names)}" if failed_names else 0)
