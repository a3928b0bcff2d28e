"""Prints the position of the front window's control for each name on stdin, as a user would find it by eye.

It runs as a subprocess, because xa11y binds to one display per process.
"""

import json
import sys

from app.screens.desktop import accessibility
from app.screens.desktop.cell_range import match_cell
from app.screens.desktop.window_reader import WindowState
from app.screens.desktop.x11 import X11System
from app.screens.geometry import get_centre


def find_control(system, name, role):
    windows, active_id = system.list_windows(), system.get_active_window_id()
    if not (front := next((window for window in windows if window.id == active_id), None)):
        return None
    popups, queries = WindowState(windows, front).popups, system.native_queries
    tree = accessibility.read_tree(front, windows, popups, queries, None, complete=False)
    nodes = [
        node
        for node in tree.nodes
        if node.name == name and node.role == (role or node.role) != "text" and "disabled" not in node.states
    ]
    if not nodes and tree.sheet_node and (position := match_cell(name)):
        nodes = [queries._read_cell(tree.sheet_node, *position, is_sheet=True)]
    node = max(nodes, key=lambda node: (node.is_in_popup, not node.is_in_toolbar), default=None)
    return node and [*map(int, get_centre(node.box)), any(other.key == node.key for other in tree.nodes)]


if __name__ == "__main__":
    window_system = X11System()
    for line in sys.stdin:
        print("found", json.dumps(find_control(window_system, *json.loads(line))), flush=True)
