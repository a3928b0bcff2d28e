"""Forks the real app on request, so that its imports are loaded once for all starts. Linux only.

Each input line is JSON with the app's `variables` and `statement_limit`, the number of SQL statements after
which it sends itself SIGKILL. Counting begins at startup if `is_armed`, otherwise on SIGUSR1. The kill can
therefore occur inside a transaction, and does not depend on the speed of the machine.
"""

import ctypes
import gc
import importlib
import json
import os
import signal
import sqlite3
import sys
import threading

from app.runtime import start_runtime
from app.system.paths import AppPaths

PR_SET_CHILD_SUBREAPER = 36


def run_app(variables, statement_limit, is_armed):
    def count_statement(statement):
        nonlocal statement_limit
        if is_armed and (statement_limit := statement_limit - 1) <= 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def arm_counter(*_):
        nonlocal is_armed
        is_armed = True

    def connect_with_trace(*arguments, original_connect=sqlite3.connect, **options):
        connection = original_connect(*arguments, **options)
        connection.set_trace_callback(count_statement)
        return connection

    os.environ.update(variables)
    sqlite3.connect = connect_with_trace
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGUSR1, arm_counter)
    with start_runtime(AppPaths.from_environment()):
        while True:
            threading.Event().wait(0.01)  # a signal delivered to another thread does not interrupt a wait


def main():
    for module in ("app.models.ollama", "app.mcp.client.session", "app.screens.browser.tools"):
        importlib.import_module(module)
    gc.freeze()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # adopt the app's orphaned processes
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if not (pid := os.fork()):
            run_app(**json.loads(line))
        print(pid, flush=True)


if __name__ == "__main__":
    main()
