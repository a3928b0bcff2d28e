"""Start at login on macOS: a LaunchAgent, which launchd reads at the next login."""

import plistlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from app.protocol.errors import ConflictError

LABEL = "org.deskhand.Deskhand"


class LaunchAgent:
    def __init__(self) -> None:
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"

    def is_enabled(self) -> bool:
        return self.path.exists()

    def register_command(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        # macOS runs a downloaded app that was never moved from a random path, invalid at the next login.
        if "/AppTranslocation/" in command[0] or command[0].startswith("/Volumes/Deskhand"):
            raise ConflictError("Move Deskhand to the Applications folder and open it from there first.")
        job = {
            "Label": LABEL,
            "AssociatedBundleIdentifiers": [LABEL],  # so that Login Items shows the app's name and icon
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(environment),
            "RunAtLoad": True,
            "LimitLoadToSessionType": "Aqua",
            "ProcessType": "Interactive",
            "AbandonProcessGroup": True,  # programs that a task opened outlive Quit
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(plistlib.dumps(job))

    def unregister_command(self) -> None:
        self.path.unlink(missing_ok=True)
