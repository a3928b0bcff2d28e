"""Starts the tray application. Imports only Qt at first, so that the tray icon appears immediately."""

import gc
import sys
import threading
from collections.abc import Callable

from PySide6.QtCore import QEventLoop, QMetaObject, Qt
from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from app.system.paths import AppPaths
from app.ui.theme import load_icon
from app.ui.translation import install_qt_translator, tr
lazy from app.ui.lifecycle import run_event_loop

# The Qt thread acquires the GIL over 100 times to show one new card, and waits this long each time while
# another thread is CPU-bound.
GIL_SWITCH_INTERVAL_SECONDS = 0.0001
# Optional imports of our dependencies, blocked to shorten startup: trio, httpx's CLI and Pydantic 1.
BLOCKED_MODULES = ("trio", "httpx._main", "pydantic.v1")


def run_application(paths: AppPaths, *, background: bool = False) -> None:
    """Run until the user quits. With `background`, as at login, show only the tray icon."""
    gc.disable()  # until startup completes, because the objects that it allocates are long-lived
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    sys.modules.update(dict.fromkeys(BLOCKED_MODULES))  # type: ignore[arg-type]
    application = QApplication(sys.argv[:1])
    application.setApplicationName("Deskhand")
    application.setDesktopFileName("deskhand")
    application.setWindowIcon(load_icon("idle"))
    application.setQuitOnLastWindowClosed(False)
    install_qt_translator(application)
    tray_icon = QSystemTrayIcon(load_icon("off"))
    tray_icon.setToolTip(tr("Deskhand: starting"))
    tray_icon.show()  # Qt adds the icon later if the system tray is not available yet
    _import_while_painting(lambda: run_event_loop)
    run_event_loop(application, tray_icon, paths, background)


def _import_while_painting(get_lazy_name: Callable[[], object]) -> None:
    """Resolve a lazy import on a worker thread, while this thread processes Qt events."""
    paint_loop = QEventLoop()

    def run_import() -> None:
        try:
            get_lazy_name()
        finally:
            QMetaObject.invokeMethod(paint_loop, "quit", Qt.ConnectionType.QueuedConnection)

    threading.Thread(target=run_import, name="imports").start()
    paint_loop.exec()
