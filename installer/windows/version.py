"""Builds the version resource that Explorer and Task Manager display."""

from typing import Any

from PyInstaller.utils.win32 import versioninfo

from installer.product import AUTHORS, COPYRIGHT, NAME, VERSION, VERSION_NUMBERS

_US_ENGLISH, _UNICODE = 0x409, 0x4B0


def build_version_info() -> Any:
    fields = {
        **dict.fromkeys(("ProductName", "FileDescription"), NAME),
        **dict.fromkeys(("ProductVersion", "FileVersion"), VERSION),
        "CompanyName": AUTHORS,
        "LegalCopyright": COPYRIGHT,
    }
    strings = [versioninfo.StringStruct(*field) for field in fields.items()]
    return versioninfo.VSVersionInfo(
        versioninfo.FixedFileInfo(filevers=VERSION_NUMBERS, prodvers=VERSION_NUMBERS),
        [
            versioninfo.StringFileInfo(
                [versioninfo.StringTable(f"{_US_ENGLISH:04X}{_UNICODE:04X}", strings)]
            ),
            versioninfo.VarFileInfo([versioninfo.VarStruct("Translation", [_US_ENGLISH, _UNICODE])]),
        ],
    )
