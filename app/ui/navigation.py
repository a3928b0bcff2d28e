"""Signals with which a widget requests a window, so that it imports none."""

from PySide6.QtCore import QObject, Signal


class Navigation(QObject):
    task_requested = Signal(str)  # task ID
    routines_requested = Signal(object)  # name of the routine to select, or None
    keep_routine_requested = Signal(object, object)  # completed Task, parent of the dialog
    first_run_requested = Signal()
