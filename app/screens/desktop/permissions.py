"""Operating system permissions that the user must grant manually. Only macOS has any."""

import ctypes
import sys
from dataclasses import dataclass

_PANE_URL_PREFIX = "x-apple.systempreferences:com.apple.preference.security?Privacy_"
_APPLICATION_SERVICES_PATH = "/System/Library/Frameworks/ApplicationServices.framework/ApplicationServices"


@dataclass(frozen=True)
class Permission:
    name: str
    pane_url: str  # opens its pane in System Settings
    check_function: str
    request_function: str

    def is_granted(self) -> bool:
        return _call_native_function(self.check_function)

    def request_access(self) -> None:
        """System Settings lists an app in the pane only after the app has requested access."""
        _call_native_function(self.request_function)


# Every task needs all three: window titles require Screen Recording, and the stop key Input Monitoring.
_MACOS_PERMISSIONS = (
    Permission(
        "Accessibility", f"{_PANE_URL_PREFIX}Accessibility", "AXIsProcessTrusted", "CGRequestPostEventAccess"
    ),
    Permission(
        "Screen Recording",
        f"{_PANE_URL_PREFIX}ScreenCapture",
        "CGPreflightScreenCaptureAccess",
        "CGRequestScreenCaptureAccess",
    ),
    Permission(
        "Input Monitoring",
        f"{_PANE_URL_PREFIX}ListenEvent",
        "CGPreflightListenEventAccess",
        "CGRequestListenEventAccess",
    ),
)


def list_missing_permissions() -> list[Permission]:
    """Blocking; call from a worker thread."""
    return [
        permission
        for permission in _MACOS_PERMISSIONS
        if sys.platform == "darwin" and not permission.is_granted()
    ]


def _call_native_function(name: str) -> bool:
    function = ctypes.CDLL(_APPLICATION_SERVICES_PATH)[name]
    function.restype = ctypes.c_bool
    return bool(function())
