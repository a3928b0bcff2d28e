"""Packages the bundle as a .deb and as a portable archive."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from installer import icons
from installer.product import AUTHORS, BUILD, BUNDLE, DIST, LICENCE, MACHINE, NOTICES, VERSION, run_command

LINUX_DIRECTORY = Path(__file__).parent
DESKTOP_ENTRY = LINUX_DIRECTORY / "deskhand.desktop"
# System libraries that are not bundled. Later releases renamed some, but still provide these names.
DEPENDS = (
    *("libstdc++6", "zlib1g", "libzstd1", "libexpat1", "ca-certificates", "tzdata", "libglib2.0-0"),
    *("libdbus-1-3", "libegl1", "libgl1", "libfontconfig1", "libfreetype6", "libx11-6", "libx11-xcb1"),
    *("libxkbcommon0", "libxkbcommon-x11-0", "libxcb1", "libxcb-glx0", "libxcb-randr0", "libxcb-render0"),
    *("libxcb-shape0", "libxcb-shm0", "libxcb-sync1", "libxcb-xfixes0", "libxcb-xkb1"),
    *("libwayland-client0", "libwayland-cursor0", "libwayland-egl1", "libgssapi-krb5-2", "libatomic1"),
    "libglib2.0-bin",
)
RECOMMENDS = ("at-spi2-core", "gnome-keyring | kwalletmanager | keepassxc", "xdg-utils")
SUGGESTS = ("chromium | google-chrome-stable | microsoft-edge-stable",)
DESCRIPTION = """tray app that does tasks for you in a browser or on the desktop
 Tell Deskhand what you want, and it does the work in the background: in a
 browser, on the desktop, through plugins or with specialist agents. You watch
 each step, approve the risky ones and can stop it at once."""


def build_packages() -> list[Path]:
    return [_build_deb(), _build_archive()]


def _build_deb() -> Path:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    with tempfile.TemporaryDirectory(dir=BUILD) as staging_directory:
        root = Path(staging_directory)
        shutil.copytree(BUNDLE, root / "opt/deskhand", symlinks=True)
        _create_parent_directory(root / "usr/bin/deskhand").symlink_to("/opt/deskhand/deskhand")
        for source, relative_path in (
            (DESKTOP_ENTRY, "applications/deskhand.desktop"),
            (icons.SOURCE, "icons/hicolor/scalable/apps/deskhand.svg"),
            (LICENCE, "doc/deskhand/copyright"),
            (NOTICES, f"doc/deskhand/{NOTICES.name}"),
        ):
            shutil.copyfile(source, _create_parent_directory(root / "usr/share" / relative_path))
        for size in (48, 256):
            relative_path = f"usr/share/icons/hicolor/{size}x{size}/apps/deskhand.png"
            icons.render_icon(size).save(_create_parent_directory(root / relative_path))
        fields = {
            "Package": "deskhand",
            "Version": VERSION,
            "Architecture": architecture,
            "Maintainer": AUTHORS,
            "Section": "utils",
            "Priority": "optional",
            "Installed-Size": sum(path.lstat().st_size for path in root.rglob("*")) // 1024,
            "Depends": ", ".join((f"libc6 (>= {platform.libc_ver()[1]})", *DEPENDS)),
            "Recommends": ", ".join(RECOMMENDS),
            "Suggests": ", ".join(SUGGESTS),
            "Description": DESCRIPTION,
        }
        control = "".join(f"{name}: {value}\n" for name, value in fields.items())
        _create_parent_directory(root / "DEBIAN/control").write_text(control, encoding="utf-8")
        run_command("chmod", "-R", "u=rwX,go=rX", root)  # independent of the build's umask
        deb = DIST / f"deskhand_{VERSION}_{architecture}.deb"
        run_command("dpkg-deb", "--root-owner-group", "-Zzstd", "-z10", "--build", root, deb)
    return deb


def _build_archive() -> Path:
    archive = DIST / f"deskhand-{VERSION}-linux-{MACHINE}.tar.gz"
    with tempfile.TemporaryDirectory(dir=BUILD) as staging_directory:
        root = shutil.copytree(BUNDLE, Path(staging_directory, "deskhand"), symlinks=True)
        for file in (DESKTOP_ENTRY, LINUX_DIRECTORY / "menu-entry", LICENCE, NOTICES):
            shutil.copy(file, root)
        shutil.copy(icons.SOURCE, root / "deskhand.svg")
        run_command(
            "tar",
            "-czf",
            archive,
            "--owner=0",
            "--group=0",
            "--mode=u=rwX,go=rX",
            "-C",
            staging_directory,
            root.name,
        )
    return archive


def _create_parent_directory(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
