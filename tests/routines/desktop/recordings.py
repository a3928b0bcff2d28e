"""Builds the steps that a desktop task would have recorded, and compiles them."""

from app.protocol.desktop_trace import DesktopTrace, FileChanges, WindowTrace
from app.protocol.task import Step, Task
from app.protocol.trace import ElementFingerprint, Trace
from app.routines.compiler.compile import compile_routine
from app.screens.desktop.cell_range import CellGrid, parse_range
from app.screens.desktop.tracing.sheet import Sheet

DOCUMENT = "/data/Work/book.ods"


def build_sheet(rows):
    return Sheet.from_grid("Sheet1", CellGrid(0, 0, tuple(map(tuple, rows))))


class Recording:
    def __init__(self, request, document=DOCUMENT, rows=(), **window_fields):
        self.window = WindowTrace(document=document, **{"has_content": True} | window_fields)
        self._request, self._sheet, self._steps = request, build_sheet(rows), []

    def add_action(
        self, tool, on=None, *, window=None, saved=(), removed=(), asks=(), fields=None, **arguments
    ):
        """`on` is a role and a name. `window` is the one that is in front afterwards."""
        before, self.window = self.window, window or self.window
        files = FileChanges(saved=saved, removed=removed)
        element = on and ElementFingerprint(role=on[0], name=on[1], place="app")
        desktop = DesktopTrace(before=before, after=self.window, files=files, **fields or {})
        trace = Trace(moment=len(self._steps) + 1, address="app", on=element, asks=asks, desktop=desktop)
        self._steps.append(
            Step(tool=tool, arguments=arguments, summary=tool, ok=True, output="", trace=trace)
        )
        return self

    def fill_cells(self, **texts):
        for address, text in texts.items():
            position = parse_range(address)[0]
            changes = {
                "text": text,
                "kind": "formula" if text.startswith("=") else "auto",
                "document": DOCUMENT,
            }
            cell = self._sheet.describe_cell(*position).model_copy(update=changes)
            self._sheet.set_value(*position, text)
            self.add_action("type", ("cell", address), fields={"cells": (cell,)}, ref=1, text=text)
        return self

    def compile_routine(self):
        task = Task(
            channel="computer_use", instruction=self._request, status="completed", steps=tuple(self._steps)
        )
        return compile_routine(task, "Chore")
