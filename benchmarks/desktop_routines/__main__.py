"""Records each desktop chore once, replays it unedited with other values, and checks the files on disk.

    uv run python -m benchmarks.desktop_routines [--repeat N] [--show] [CHORE ...]

It starts an isolated desktop under Xvfb, with the real app, real applications and a scripted model.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.desktop_routines.chores import CHORES, MAX_RUNS
from benchmarks.desktop_routines.runner import START_STATES, ChoreRunner
from tests.support.computer import DesktopApp


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("chores", nargs="*", choices=[chore.name for chore in CHORES])
    max_repeat = MAX_RUNS - len(START_STATES) - 1
    parser.add_argument("--repeat", type=int, default=10, choices=range(max_repeat + 1), help="runs in a row")
    parser.add_argument("--show", action="store_true", help="print each routine")
    arguments = parser.parse_args()
    chores = [chore for chore in CHORES if chore.name in (arguments.chores or [chore.name])]
    print(f"| Chore | {' | '.join(START_STATES)} | In a row | Wrong data |\n|---|---|---|---|--:|--:|")
    passed_count = wrong_count = 0
    for chore in chores:
        with (
            tempfile.TemporaryDirectory() as directory,
            DesktopApp(Path(directory), "serve", capabilities=("completion", "tools")) as computer,
        ):
            runner = ChoreRunner(computer, chore)
            if not runner.record_routine(show=arguments.show):
                print(f"| {chore.name} | not recorded | | | | |", flush=True)
                continue
            results = [runner.replay_routine(state) for state in START_STATES]
            repeat_count = sum(runner.replay_routine("Warm") for _ in range(arguments.repeat))
        cells = [
            *("right" if is_right else "failed" for is_right in results),
            f"{repeat_count} of {arguments.repeat}",
        ]
        print(f"| {chore.name} | {' | '.join(cells)} | {runner.wrong_count} |", flush=True)
        passed_count += all(results) and repeat_count == arguments.repeat
        wrong_count += runner.wrong_count
    print(
        f"\n{passed_count} of {len(chores)} chores were right in every run. "
        f"{wrong_count} runs left wrong data."
    )
    sys.exit(bool(wrong_count))


if __name__ == "__main__":
    main()
