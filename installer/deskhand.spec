"""The PyInstaller spec for all platforms. `python -m installer` runs it."""

import os
import sys

from installer import contents, icons, notices, product

analysis = Analysis(
    [str(product.INSTALLER_DIRECTORY / "entry.py")],
    pathex=[str(product.ROOT)],
    hiddenimports=contents.list_modules() + ["installer.windows.search_path"] * (sys.platform == "win32"),
    excludes=contents.list_excluded_modules(),
    datas=list(contents.list_data_files()),
    module_collection_mode=dict.fromkeys(contents.REPLACEABLE, "py"),
)
files = list(contents.filter_shipped_entries(analysis.binaries + analysis.datas))

libraries = [source for _, source, _ in files if contents.is_system_library(source)]
product.NOTICES.write_text(notices.build_notices(contents.list_distributions(), libraries), encoding="utf-8")
licence_texts = [(product.ROOT / name).read_text(encoding="utf-8") for name in ("NOTICE", "LICENSE")]
product.LICENCE.write_text("\n".join(licence_texts), encoding="utf-8")
files += [(path.name, str(path), "DATA") for path in (product.LICENCE, product.NOTICES)]

# This runtime hook loads Qt into every command and plugin. Only a macOS bundle, which relocates Qt, needs it.
scripts = [entry for entry in analysis.scripts if entry[0] != "pyi_rth_pyside6" or sys.platform == "darwin"]
archive = PYZ(analysis.pure)


def build_executable(name, **options):
    return EXE(archive, scripts, exclude_binaries=True, name=name, upx=False, **options)


if sys.platform == "win32":
    from installer.windows.version import build_version_info

    resource_options = {"icon": str(icons.create_windows_icon()), "version": build_version_info()}
    executables = [
        build_executable("deskhand", **resource_options),
        build_executable("deskhandw", console=False, **resource_options),
    ]
elif sys.platform == "darwin":
    from installer.macos import package as macos

    identity, entitlements = os.environ.get(macos.IDENTITY_VARIABLE) or None, str(macos.ENTITLEMENTS)
    executables = [
        build_executable("deskhand", console=False, codesign_identity=identity, entitlements_file=entitlements)
    ]
else:
    executables = [build_executable("deskhand")]

collection = COLLECT(*executables, files, name="deskhand", upx=False)

if sys.platform == "darwin":
    BUNDLE(
        collection,
        name=product.BUNDLE.name,
        icon=str(icons.create_macos_icon()),
        bundle_identifier=macos.IDENTIFIER,
        version=product.VERSION,
        info_plist=macos.INFO_PLIST,
    )
