"""The `deskhand` command."""

import contextlib
import importlib
import secrets
import signal
import time
from collections.abc import Sequence
from pathlib import Path
lazy import base64

import click

from app.cli import credentials
from app.cli import tasks as task_commands
from app.cli.client import (
    Json,
    NotRunningError,
    build_query,
    create_client,
    parse_channel,
    quote_path_segment,
)
from app.cli.output import Output, with_output
from app.cli.task_monitor import format_outcome, monitor_tasks, report_outcome, start_and_monitor_task
from app.cli.temporary_app import connect_or_start, reserve_data_directory, run_temporary_app
from app.protocol.channels import CHANNEL_LABELS, get_channel_flag
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.limits import validate_image_size
from app.system.display import has_display
from app.system.paths import AppPaths
lazy from app.cli.doctor import run_diagnostics
lazy from app.runtime import start_runtime
lazy from app.ui.application import run_application

_WAITING_FOR_COMMANDS = "Commands are using a temporary app. Deskhand starts when they have ended."
# Imported on demand: the command NAME is the attribute NAME of the module app.cli.NAME.
_LAZY_COMMANDS = (
    "plugins",
    "knowledge",
    "memory",
    "orchestrate",
    "export",
    "usage",
    "rate",
    "mcp",
    "routines",
    "demo",
)


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_LAZY_COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _LAZY_COMMANDS:
            self.add_command(getattr(importlib.import_module(f"app.cli.{cmd_name}"), cmd_name))
        return self.commands.get(cmd_name)


@click.group(
    cls=LazyCommandGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="deskhand")
@click.option("--background", is_flag=True, help="Show only the tray icon, as at login.")
@with_output
def main(output: Output, background: bool) -> None:
    """Deskhand does what you ask in a real browser. With no command, it opens the tray app."""
    if click.get_current_context().invoked_subcommand:
        return
    with contextlib.suppress(NotRunningError):
        if not (client := create_client()).is_temporary():
            if background:
                output.print_result(client.get_json("/api/agent/state"), "Deskhand is already running.")
            else:
                output.print_result(
                    client.post_json("/api/window"), "Deskhand is already running; its window is in front."
                )
            return
    if not has_display():
        raise ConflictError("There is no display for the window. Use `deskhand serve` to run without one.")
    with reserve_data_directory(lambda: output.print_progress(_WAITING_FOR_COMMANDS)):
        run_application(AppPaths.from_environment(), background=background)


main.add_command(credentials.key)
main.add_command(credentials.token)
main.add_command(credentials.secret)
for command in task_commands.COMMANDS:
    main.add_command(command)


@main.command()
@click.option("--temporary", is_flag=True, hidden=True)
@with_output
def serve(output: Output, temporary: bool) -> None:
    """Run without a window, until Ctrl+C."""
    if temporary:
        return run_temporary_app()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        reserve_data_directory(lambda: output.print_progress(_WAITING_FOR_COMMANDS)),
        start_runtime(AppPaths.from_environment()) as runtime,
        contextlib.suppress(KeyboardInterrupt),
    ):
        runtime_info = runtime.runtime_info
        output.print_result(
            {"url": runtime_info.url, "pid": runtime_info.pid}, f"Deskhand is ready at {runtime_info.url}"
        )
        while True:
            # Unlike waiting on a lock, sleep is interrupted by Ctrl+C on Windows. A signal delivered to
            # another thread is handled only when sleep returns.
            time.sleep(1)


@main.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--conversation", help="Go on with this conversation, instead of a new one.")
@click.option(
    "--image", "images", multiple=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@with_output
def ask(output: Output, text: Sequence[str], conversation: str | None, images: Sequence[Path]) -> bool:
    """Say something in chat, and follow the tasks that it starts."""
    path = f"/api/chat/{quote_path_segment(conversation or f'cli-{secrets.token_hex(4)}', 'conversation')}"
    for image in images:
        validate_image_size(image.stat().st_size, image.name)
    encoded = [base64.b64encode(image.read_bytes()).decode() for image in images]
    turn: Json = {}

    def send_message() -> list[str]:
        turn.update(client.post_json(f"{path}/messages", text=" ".join(text), images=encoded, wait=True))
        if turn["task_ids"]:
            output.print_progress(turn["reply"])
        return list(turn["task_ids"])

    with connect_or_start() as client:
        tasks = monitor_tasks(client, output, send_message)
        if not conversation:
            client.post_json(f"{path}/end")
    lines = [*(map(format_outcome, tasks) if tasks else [turn["reply"]]), *filter(None, [turn["problem"]])]
    output.print_result({"reply": turn["reply"], "tasks": tasks, "error": turn["problem"]}, "\n".join(lines))
    return not turn["problem"] and all(task["status"] == "completed" for task in tasks)


@main.command()
@click.argument("channel")
@click.argument("text", nargs=-1, required=True)
@with_output
def run(output: Output, channel: str, text: Sequence[str]) -> bool:
    """Give a task straight to CHANNEL, such as browser, and follow it."""
    name = parse_channel(channel)
    with connect_or_start() as client:
        task = start_and_monitor_task(
            client, output, "/api/agent/tasks", channel=name, instruction=" ".join(text)
        )
    return report_outcome(output, task)


@main.command()
@click.argument("name")
@click.argument("position", type=click.Choice(["on", "off"], case_sensitive=False))
@with_output
def switch(output: Output, name: str, position: str) -> None:
    """Turn a switch on or off. NAME is agent, the master switch, or a channel such as browser."""
    client, is_enabled = create_client(), position == "on"
    if name.lower() in ("agent", "master"):
        state = client.post_json("/api/agent/command", command="set_agent_enabled", enabled=is_enabled)
        return output.print_result(state, f"Agent is {position}.")
    channel = parse_channel(name)
    state = client.post_json(
        "/api/agent/command", command="set_flag", key=get_channel_flag(channel), value=is_enabled
    )
    message = f"{CHANNEL_LABELS[channel]} is {position}."
    if is_enabled:
        state = client.post_json("/api/agent/command", command="refresh_state")
        if not (capability := state["capabilities"][channel])["ready"]:
            message += f" It is not ready: {capability['reason']}"
        if not state["analyzer_enabled"]:
            message += " Agent is off; to use it, run `deskhand switch agent on`."
    return output.print_result(state, message)


@main.command()
@click.option(
    "--grant", nargs=2, metavar="KIND SITE", help="Approve in advance, as in: change crm.example.com"
)
@click.option("--revoke", nargs=2, metavar="KIND PLACE", help="Take one back.")
@with_output
def approvals(output: Output, grant: tuple[str, str] | None, revoke: tuple[str, str] | None) -> None:
    """List, grant or revoke what you have approved for always."""
    if grant and revoke:
        raise InvalidInputError("Give either --grant or --revoke, not both.")
    path = "/api/agent/grants"
    with connect_or_start() as client:
        if grant:
            reply = client.post_json(path, kind=grant[0], place=grant[1])
        elif revoke:
            reply = client.request_json("DELETE", f"{path}?{build_query(kind=revoke[0], place=revoke[1])}")
        else:
            reply = client.get_json(path)
    rows = (f"{row['kind']:<8} {row['place']}" for row in reply["grants"])
    output.print_result(reply, "\n".join(rows) or "Nothing is approved for always.")


@main.command()
@with_output
def doctor(output: Output) -> bool:
    """Check the settings, models, browser, display and keyring, and say how to fix each."""
    checks = run_diagnostics(AppPaths.from_environment())
    rows = (f"{check.status:<8}{check.name:<16}{check.detail}" for check in checks)
    is_healthy = all(check.status != "problem" for check in checks)
    output.print_result({"ok": is_healthy, "checks": [vars(check) for check in checks]}, "\n".join(rows))
    return is_healthy
