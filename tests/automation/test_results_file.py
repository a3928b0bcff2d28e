"""The results file of a batch in the real browser: user edits and permissions."""

import stat
import sys
from pathlib import Path

import pytest

from app.automation.batch.result_writer import read_results
from tests.support.app import wait_until
from tests.support.orders import list_row_statuses, wait_for_batch


@pytest.fixture
def table_path(tmp_path):
    (path := tmp_path / "orders.csv").write_text("Customer,Item\nA,Pen\nB,Pen\nC,Pen\n")
    return path


def read_statuses(path):
    return [row[-2] for row in read_results(Path(path))[1:]]


def test_edited_results_file_is_never_overwritten(app, orders, table_path, tmp_path):
    routine, orders.blocked_customer = orders.install_routine(app), "A"
    options = {"path": str(table_path), "results": str(first_path := tmp_path / "out.csv")}
    app.post(f"{routine}/rows", **options)
    wait_until(lambda: orders.customers)
    first_path.write_text("edited during the run")
    app.post(f"{routine}/rows/stop")
    orders.release.set()
    second_path = Path(wait_for_batch(app, routine)["results"])
    assert read_statuses(second_path) == ["done", "not run", "not run"]

    second_path.write_text("edited between runs")
    app.post(f"{routine}/rows", **options)
    assert read_statuses(wait_for_batch(app, routine)["results"]) == ["done"] * 3
    assert (first_path.read_text(), second_path.read_text()) == (
        "edited during the run",
        "edited between runs",
    )
    assert app.post(f"{routine}/rows", **options)["results"] == str(tmp_path / "out 3.csv")
    assert orders.customers == ["A", "B", "C"]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o664, 0o664), (0o440, 0o640)])
def test_results_file_has_the_permissions_of_the_input(app, orders, table_path, mode, expected):
    table_path.chmod(mode)
    app.post(f"{(routine := orders.install_routine(app))}/rows", path=str(table_path), skip_rows=[3, 4])
    assert stat.S_IMODE(Path(wait_for_batch(app, routine)["results"]).stat().st_mode) == expected


def test_routine_edit_does_not_change_a_running_batch(app, orders, table_path):
    routine, orders.blocked_customer, agent = orders.install_routine(app), "A", app.runtime.agent
    app.post(f"{routine}/rows", path=str(table_path))
    wait_until(lambda: orders.customers)
    agent.run_blocking(
        agent.routines.save_routine(
            "Order", orders.render_routine().replace('text = "{customer}"', 'text = "x{customer}"')
        )
    )
    orders.release.set()
    assert list_row_statuses(wait_for_batch(app, routine)) == ["done"] * 3
    assert orders.customers == ["A", "B", "C"]
