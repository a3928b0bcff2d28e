"""Measures a desktop step (one action and the next snapshot, without model time) and the stop key's latency.

    uv run python -m benchmarks.desktop

It starts an isolated desktop under Xvfb, with the real app, real applications and a scripted model.
"""

import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

from tests.support.app import wait_until
from tests.support.computer import DesktopApp, wait_for_text
from tests.support.model import call

ROUND_COUNT = 30
RANGE_SIZE = 10
STOP_COUNT = 100
MIN_PEER_SLEEP_MS = 300
CANVAS = Path(__file__).parent.parent / "tests/screens/desktop/sample_canvas.py"
LETTER_KEY, ESCAPE_KEY, SENTINEL_KEY = "38", "9", "56"


def click_calculator_buttons(driver):
    wait_for_text(driver, 'button "7"', driver.call_tool("open_app", name="galculator"))
    yield
    for number in range(ROUND_COUNT):
        driver.act_on("C" if number % 10 == 9 else str(number % 10 + 1))


def type_editor_lines(driver):
    wait_for_text(driver, "textbox", driver.call_tool("open_app", name="mousepad"))
    yield
    for number in range(ROUND_COUNT):
        assert f"Line {number}" in driver.call_tool("write", text=f"Line {number}\n")


def toggle_editor_menu(driver):
    wait_for_text(driver, "textbox", driver.call_tool("open_app", name="mousepad"))
    yield
    for _ in range(ROUND_COUNT // 2):
        assert "Find" in driver.act_on("Search")
        driver.call_tool("press", keys="escape")


def fill_spreadsheet_cells(driver):
    wait_for_text(driver, 'cell "A1"', driver.call_tool("open_app", name="LibreOffice Calc"))
    yield
    for number in range(ROUND_COUNT):
        cell = f"{'ABC'[number % 3]}{number // 3 + 1}"
        output = driver.act_on(cell, "type", text=f"1{number}")
        assert f'value="1{number}"' in output, output


def measure_fill_times(computer, size):
    """Yield (name, milliseconds per cell) for one fill_cells call of `size` by `size` cells."""
    driver = computer.start_driver()
    wait_for_text(driver, 'cell "A1"', driver.call_tool("open_app", name="LibreOffice Calc"))
    builders = {
        "text and numbers": lambda number: number * 1.5 if number % 2 else f"Item {number}",
        "text": lambda number: f"Name {number}",
        "numbers": lambda number: number + 1,
    }
    for index, (name, build_value) in enumerate(builders.items()):
        rows = [[build_value(row * size + column) for column in range(size)] for row in range(size)]
        driver.call_tool("fill_cells", start=f"A{index * size + 1}", rows=rows)
        step = computer.api.get_task(driver.id)["steps"][-1]
        assert step["ok"], step["output"]
        yield name, step["action_ms"] / size**2
    computer.reset_desktop()


def measure_step_times(computer, workload):
    steps = workload(driver := computer.start_driver())
    next(steps)
    setup_step_count = computer.api.get_task(driver.id)["step_count"]
    next(steps, None)
    measured_steps = computer.api.get_task(driver.id)["steps"][setup_step_count:]
    assert all(step["ok"] for step in measured_steps), measured_steps
    computer.reset_desktop()
    return [step["action_ms"] for step in measured_steps]


def measure_stop_times(computer):
    """Yield the milliseconds from the stop key to the last typed key event, by the X server's clock."""
    log = computer.directory / "keys.log"
    with log.open("w") as log_file:
        computer.start_process(sys.executable, "-u", CANVAS, stdout=log_file)
    computer.run_xdotool("windowactivate", "--sync", computer.wait_for_window("^Sample canvas$"))
    with log.open() as lines:

        def read_events_until(key):
            text = ""

            def is_key_released():
                nonlocal text
                text += lines.read()
                return f"release {key} " in text and text.endswith("\n")

            wait_until(is_key_released)
            return [line.split() for line in text.splitlines() if line != "ready"]

        for _ in range(STOP_COUNT):
            (driver := computer.start_driver()).send_calls(call("write", text="a" * 200_000))
            read_events_until(LETTER_KEY)
            computer.run_xdotool("key", "--delay", 0, "shift+Escape")
            computer.api.wait_for_status(driver.id, "cancelled")
            with contextlib.closing(
                computer.start_driver()
            ):  # its first snapshot waits for the desktop thread
                computer.run_xdotool("key", SENTINEL_KEY)
                events = read_events_until(SENTINEL_KEY)
            escape_time = min(int(time) for _, key, time in events if key == ESCAPE_KEY)
            yield (
                max([escape_time, *(int(time) for _, key, time in events if key == LETTER_KEY)]) - escape_time
            )


def main():
    workloads = {
        "galculator: click a button": (click_calculator_buttons, 150),
        "mousepad: type a line": (type_editor_lines, 150),
        "mousepad: open or close a menu": (toggle_editor_menu, 150),
        "Calc: fill a cell": (fill_spreadsheet_cells, 500),
    }
    print(f"| Step | Median | Slowest | Target | A peer's {MIN_PEER_SLEEP_MS} ms sleep / median |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory, DesktopApp(Path(directory), "serve") as computer:
        for name, (workload, target) in workloads.items():
            median = statistics.median(times := measure_step_times(computer, workload))
            ratio = MIN_PEER_SLEEP_MS / median
            print(
                f"| {name} | {median:.0f} ms | {max(times):.0f} ms | {target} ms | {ratio:.1f}x |", flush=True
            )
    # On the same desktop, Calc would offer to recover the last workload's document.
    with tempfile.TemporaryDirectory() as directory, DesktopApp(Path(directory), "serve") as computer:
        for name, duration in measure_fill_times(computer, RANGE_SIZE):
            print(
                f"| Calc: fill {RANGE_SIZE**2} cells with {name}, per cell | {duration:.0f} ms | | 48 ms | |"
            )
        times = list(measure_stop_times(computer))
        print(
            f"| Stop key, {STOP_COUNT} times | {statistics.median(times):.0f} ms | "
            f"{max(times)} ms | 50 ms | |"
        )


if __name__ == "__main__":
    main()
