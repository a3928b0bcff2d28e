"""`deskhand demo`."""

import click

from app.cli.output import Output, with_output
from app.cli.task_monitor import read_line, report_outcome, start_and_monitor_task
from app.cli.temporary_app import connect_or_start
from app.protocol.errors import ConflictError

INTRODUCTION = (
    "This replays a recorded routine in a real browser, on a practice site on this computer. "
    "No model is used. Ctrl+C cancels it."
)


@click.command()
@click.option("--yes", "-y", "is_confirmed", is_flag=True, help="Switch on Agent and Browser without asking.")
@with_output
def demo(output: Output, is_confirmed: bool) -> bool:
    """Watch a sample routine run in the browser. It needs no model."""
    output.print_progress(INTRODUCTION)
    with connect_or_start() as client:
        state = client.get_json("/api/agent/state")
        switches = {"Agent": state["analyzer_enabled"], "Browser": state["flags"]["browser_use_enabled"]}
        if (
            disabled_switches := " and ".join(name for name, is_enabled in switches.items() if not is_enabled)
        ) and not is_confirmed:
            output.print_progress(
                f"It needs {disabled_switches} switched on, until you switch off again. Go "
                f"ahead? [y]es or [n]o"
            )
            if (read_line() or "").strip().lower() not in ("y", "yes"):
                raise ConflictError(
                    f"Nothing was changed. `deskhand demo --yes` switches on {disabled_switches} and runs it."
                )
        task = start_and_monitor_task(client, output, "/api/agent/demo", switch_on=bool(disabled_switches))
    return report_outcome(output, task)
