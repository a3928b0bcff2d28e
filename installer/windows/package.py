"""Packages the bundle as a setup program that needs no administrator rights.

NSIS also runs on Linux: there, `python -m installer.windows.package` wraps a bundle made under Wine.
"""

import os
import shutil
from pathlib import Path

from installer.product import AUTHORS, COPYRIGHT, DIST, ROOT, VERSION, VERSION_NUMBERS, run_command

BUILD = ROOT / "build" / "win32"
BUNDLE = BUILD / "deskhand"
# The thumbprint of a certificate in the user's store. Without it, nothing is signed.
THUMBPRINT_VARIABLE = "WINDOWS_SIGNING_THUMBPRINT"
_TIMESTAMP_URL = "http://timestamp.digicert.com"


def build_packages() -> list[Path]:
    setup = DIST / f"deskhand-{VERSION}-windows-x64-setup.exe"
    defines = {
        "BUNDLE": BUNDLE,
        "ICON": BUILD / "deskhand.ico",
        "OUTPUT": setup,
        "VERSION": VERSION,
        "VERSION_NUMBERS": ".".join(map(str, VERSION_NUMBERS)),
        "AUTHORS": AUTHORS,
        "COPYRIGHT": COPYRIGHT,
    }
    if thumbprint := os.environ.get(THUMBPRINT_VARIABLE):
        defines["SIGN"] = f"signtool sign /sha1 {thumbprint} /fd sha256 /td sha256 /tr {_TIMESTAMP_URL}"
        run_command(*str(defines["SIGN"]).split(), *BUNDLE.glob("*.exe"))
    # NSIS's own installer does not put it on the PATH.
    nsis_directory = Path(os.environ.get("PROGRAMFILES(X86)", ""), "NSIS")
    makensis = shutil.which("makensis") or shutil.which("makensis", path=nsis_directory) or "makensis"
    options = (f"-D{name}={value}" for name, value in defines.items())
    run_command(makensis, "-V2", "-WX", *options, Path(__file__).with_name("setup.nsi"))
    return [setup]


if __name__ == "__main__":
    print(*build_packages())
