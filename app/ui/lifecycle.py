"""Runs the tray application: opens the window, starts the runtime on a thread, and stops it on Quit."""

import asyncio
import contextlib
import gc
import signal
import socket
import sys
from collections.abc import Callable, Iterator

import qasync
from PySide6.QtCore import QSocketNotifier, Qt
from PySide6.QtWidgets import QApplication, QMessageBox, QSystemTrayIcon

from app.protocol.errors import AlreadyRunningError, DeskhandError
from app.system.paths import AppPaths
from app.ui.controller import UiController
from app.ui.hotkey import registration
from app.ui.translation import tr
lazy from app.runtime import Runtime, start_runtime  # takes 0.5 s, so it is first used in a worker thread


def run_event_loop(
    application: QApplication, tray_icon: QSystemTrayIcon, paths: AppPaths, background: bool
) -> None:
    with qasync.QEventLoop(application) as loop, contextlib.ExitStack() as runtime:
        asyncio.set_event_loop(loop)
        # The system can end the Qt loop at logout or from the Dock; the ExitStack still stops the runtime.
        main_task = loop.create_task(_run_until_quit(tray_icon, paths, runtime, background))
        main_task.add_done_callback(lambda _: loop.stop())
        loop.run_forever()
        if main_task.done():
            main_task.result()


async def _run_until_quit(
    tray_icon: QSystemTrayIcon, paths: AppPaths, stack: contextlib.ExitStack, background: bool
) -> None:
    loop, quit_event = asyncio.get_running_loop(), asyncio.Event()

    def show_window() -> None:
        loop.call_soon_threadsafe(lambda: controller.window.bring_to_front())

    def enter_runtime() -> Runtime:
        registration.load_backend()
        return stack.enter_context(start_runtime(paths, show_window))

    with _quit_on_signals(quit_event.set):
        runtime_future = loop.run_in_executor(None, enter_runtime)
        controller = UiController(tray_icon, quit_event.set, paths)
        if not background:
            controller.window.bring_to_front()
        try:
            await controller.client.connect_runtime(await runtime_future)
        except AlreadyRunningError:  # two instances were launched at the same time
            raise
        except DeskhandError as error:
            print(error, file=sys.stderr)
            title = tr("Deskhand cannot start")
            box = QMessageBox(QMessageBox.Icon.Critical, title, str(error), parent=controller.window)
            box.setTextFormat(Qt.TextFormat.PlainText)
            box.finished.connect(quit_event.set)
            box.open()
            await quit_event.wait()
            raise
        # Otherwise each full collection would traverse every module and block the Qt thread.
        gc.freeze()
        gc.enable()
        if not background and not paths.first_run_marker.exists():
            controller.window.window_manager.open_first_run()
        await quit_event.wait()
    await controller.shut_down()


@contextlib.contextmanager
def _quit_on_signals(quit_app: Callable[[], None]) -> Iterator[None]:
    """Python runs signal handlers only while executing bytecode, so a socket must wake the Qt loop."""
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        signal.set_wakeup_fd(writer.fileno())
        notifier = QSocketNotifier(reader.fileno(), QSocketNotifier.Type.Read)
        notifier.activated.connect(lambda: reader.recv(64))
        notifier.activated.connect(lambda: quit_app())
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: None)
        try:
            yield
        finally:
            notifier.setEnabled(False)
            signal.set_wakeup_fd(-1)
