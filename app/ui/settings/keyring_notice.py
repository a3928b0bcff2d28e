"""The warning displayed next to credential inputs when no system keyring is available."""

from PySide6.QtGui import QShowEvent

from app.store.secrets import has_keyring
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.status_message import StatusMessage


class KeyringNotice(StatusMessage):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self._client = client
        self._check_keyring()

    def showEvent(self, event: QShowEvent) -> None:
        self._check_keyring()  # a keyring may have been started since the last check

    def _check_keyring(self) -> None:
        message = tr(
            "This system has no keyring. What you enter is held in memory only, and is gone when Deskhand "
            "quits. To keep it, install and start GNOME Keyring or KWallet."
        )

        self._client.run_command(
            self,
            has_keyring(),
            lambda available: self.show_warning("" if available else message),
            supersede=True,
        )
