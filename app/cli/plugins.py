"""`deskhand plugins`."""

from pathlib import Path

import click

from app.cli.client import Json, quote_path_segment, to_absolute_path
from app.cli.output import Output, create_list_group, with_output
from app.cli.temporary_app import connect_or_start
from app.protocol.limits import truncate_text


def _list_plugins(output: Output) -> None:
    """List the plugins with their entries, and say what is wrong with a broken one."""
    with connect_or_start() as client:
        reply = client.post_json("/api/plugins/check")
    listing = "\n".join(map(_format_plugin, reply["plugins"]))
    output.print_result(reply, listing or "No plugins yet. Try `deskhand plugins new hello`.")


plugins = create_list_group("plugins", "Make, add and remove plugins.", _list_plugins)


@plugins.command()
@click.argument("plugin_id", metavar="ID")
@click.option("--in", "parent", type=click.Path(path_type=Path), default=".", help="Where its folder goes.")
@with_output
def new(output: Output, plugin_id: str, parent: Path) -> bool:
    """Write a small working Python plugin in a new folder named ID, and add it."""
    with connect_or_start() as client:
        added = client.post_json("/api/plugins/new", id=plugin_id, parent=str(to_absolute_path(parent)))
    script = Path(added["plugins"][0]["folder"], "server.py")
    return _report_added(output, added, f"Edit {script}; a change applies from its next use.")


@plugins.command()
@click.argument("path", type=click.Path(path_type=Path))
@with_output
def add(output: Output, path: Path) -> bool:
    """Add a plugin's folder, or the servers in a JSON file with an `mcpServers` block."""
    with connect_or_start() as client:
        output.print_progress("Reading the entries…")
        return _report_added(
            output, client.request_json("POST", "/api/plugins", {"path": str(to_absolute_path(path))})
        )


@plugins.command()
@click.argument("plugin_id", metavar="ID")
@with_output
def remove(output: Output, plugin_id: str) -> None:
    """Remove a plugin, with its tokens and standing approvals. Its folder stays."""
    with connect_or_start() as client:
        removed = client.request_json("DELETE", f"/api/plugins/{quote_path_segment(plugin_id, 'plugin')}")
    output.print_result(removed, f"Removed {removed['name']}. Its files are still in {removed['folder']}.")


def _report_added(output: Output, added: Json, *extra_lines: str) -> bool:
    lines = [
        *(f"Added {_format_plugin(plugin)}" for plugin in added["plugins"]),
        *added["skipped"],
        *extra_lines,
    ]
    output.print_result(added, "\n".join(lines))
    return not added["skipped"] and not any(plugin["error"] for plugin in added["plugins"])


def _format_plugin(plugin: Json) -> str:
    lines = [f"{plugin['id']}  {plugin['description'] or plugin['name']}"]
    if plugin["error"]:
        lines += (f"    {line}" for line in f"Broken: {plugin['error']}".splitlines())
    for entry in plugin["entries"]:
        approval_note = "" if entry["read_only"] else " (asks first)"
        lines.append(f"    {entry['id']}{approval_note}  {truncate_text(entry['description'], 80)}")
    return "\n".join(lines)
