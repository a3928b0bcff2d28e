"""Build this system's installers into dist/. See docs/install.md."""

import argparse
import os
import sys

from installer.product import BUILD, DIST, INSTALLER_DIRECTORY, ROOT, run_command

if sys.platform == "win32":
    from installer.windows.package import build_packages
elif sys.platform == "darwin":
    from installer.macos.package import build_packages
else:
    from installer.linux.package import build_packages


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m installer", description=__doc__)
    parser.add_argument("--only", choices=["freeze", "package"], help="run one of the two steps")
    selected_step = parser.parse_args().only
    os.chdir(ROOT)
    for directory in (BUILD, DIST):
        directory.mkdir(parents=True, exist_ok=True)
    if selected_step != "package":
        path_options = ("--distpath", BUILD, "--workpath", BUILD / "work")
        run_command(
            sys.executable,
            "-m",
            "PyInstaller",
            "--noconfirm",
            *path_options,
            INSTALLER_DIRECTORY / "deskhand.spec",
        )
    if selected_step != "freeze":
        for artifact in build_packages():
            print(f"{artifact.relative_to(ROOT)}: {artifact.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
