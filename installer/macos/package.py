"""Defines the macOS app's Info.plist, and packages the app as a disk image."""

import os
import tempfile
from pathlib import Path

from installer.product import BUILD, BUNDLE, COPYRIGHT, DIST, MACHINE, NAME, VERSION, run_command

IDENTIFIER = "org.deskhand.Deskhand"
# Under the hardened runtime, Playwright's Node.js and PyObjC's callbacks need executable memory, and a plugin
# may send Apple events.
ENTITLEMENTS = Path(__file__).with_name("entitlements.plist")
# Environment variables: a Developer ID in the keychain, and a profile of `notarytool store-credentials`.
IDENTITY_VARIABLE, NOTARY_PROFILE_VARIABLE = "MACOS_SIGNING_IDENTITY", "MACOS_NOTARY_PROFILE"

_FILE_ACCESS_DESCRIPTION = (
    "Deskhand works with files here when you grant it a folder or a task downloads something."
)
INFO_PLIST = {
    "CFBundleName": NAME,
    "CFBundleDisplayName": NAME,
    "CFBundleVersion": VERSION,
    "LSApplicationCategoryType": "public.app-category.productivity",
    "LSMinimumSystemVersion": "14.0",
    "LSUIElement": True,  # in the menu bar, not the Dock
    "NSHighResolutionCapable": True,
    "NSHumanReadableCopyright": COPYRIGHT,
    "NSPrincipalClass": "NSApplication",
    "NSAccessibilityUsageDescription": "Deskhand reads and uses other apps' controls during a desktop task.",
    "NSScreenCaptureUsageDescription": "Deskhand looks at the window it is working in during a desktop task.",
    "NSInputMonitoringUsageDescription": "Deskhand listens for its own keys, and pauses when you take over.",
    "NSAppleEventsUsageDescription": "A plugin that you added to Deskhand wants to control this app.",
    "NSLocalNetworkUsageDescription": "Deskhand reaches the models, agents and sites that you name.",
    "NSDesktopFolderUsageDescription": _FILE_ACCESS_DESCRIPTION,
    "NSDocumentsFolderUsageDescription": _FILE_ACCESS_DESCRIPTION,
    "NSDownloadsFolderUsageDescription": _FILE_ACCESS_DESCRIPTION,
    "NSNetworkVolumesUsageDescription": _FILE_ACCESS_DESCRIPTION,
    "NSRemovableVolumesUsageDescription": _FILE_ACCESS_DESCRIPTION,
}


def build_packages() -> list[Path]:
    image = DIST / f"deskhand-{VERSION}-macos-{MACHINE}.dmg"
    run_command(
        "codesign", "--verify", "--deep", "--strict", BUNDLE
    )  # PyInstaller only warns if signing fails
    with tempfile.TemporaryDirectory(dir=BUILD) as staging_directory:
        run_command("ditto", BUNDLE, Path(staging_directory, BUNDLE.name))
        Path(staging_directory, "Applications").symlink_to("/Applications")
        layout = ("-volname", NAME, "-fs", "HFS+", "-format", "ULFO")
        run_command("hdiutil", "create", "-ov", *layout, "-srcfolder", staging_directory, image)
    if identity := os.environ.get(IDENTITY_VARIABLE):
        run_command("codesign", "--sign", identity, "--timestamp", image)
        if profile := os.environ.get(NOTARY_PROFILE_VARIABLE):
            run_command("xcrun", "notarytool", "submit", image, "--keychain-profile", profile, "--wait")
            run_command("xcrun", "stapler", "staple", image)  # fails unless notarization succeeded
    return [image]
