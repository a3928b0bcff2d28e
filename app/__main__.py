"""Entry point. Each command imports only what it needs."""

import io
import os
import sys

from app.cli import commands


def main() -> None:
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # a Windows GUI executable has no standard streams
            null_stream = open(os.devnull, "r+", encoding="utf-8")  # noqa: PTH123, SIM115
            setattr(sys, name, null_stream)
        elif sys.platform == "win32" and isinstance(stream, io.TextIOWrapper) and name != "stdin":
            # A pipe would default to the system code page, which cannot encode most of Unicode.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    commands.main(prog_name="deskhand")


if __name__ == "__main__":
    main()
