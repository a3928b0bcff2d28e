"""Deskhand's device identity for the OpenClaw gateway, which pairs with each device's Ed25519 key."""

import asyncio
import base64
import contextlib
import hashlib
import secrets as random
import sys
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from app.models.model import Json
from app.store.secrets import NoKeyringError, SecretStore

KEY_NAME = "openclaw-device"
PROTOCOL_VERSION = 4
CLIENT, MODE, ROLE = "gateway-client", "ui", "operator"
# No narrower scope receives the approvals of a run started over HTTP. The token already grants this one.
SCOPE = "operator.admin"


class DeviceIdentity:
    def __init__(self, secrets: SecretStore) -> None:
        self._secrets = secrets
        self._seed = ""
        self._load_lock = asyncio.Lock()

    async def load_seed(self) -> Self:
        async with self._load_lock:
            if not (seed := self._seed or await self._secrets.get_token(KEY_NAME)):
                seed = random.token_hex(32)
                with contextlib.suppress(NoKeyringError):  # without a keyring, the pairing lasts until exit
                    await self._secrets.set_token(KEY_NAME, seed)
            self._seed = seed
        return self

    def build_connect_params(self, nonce: str, timestamp: int, token: str | None) -> Json:
        """Return the parameters of the `connect` request, which sign the gateway's challenge `nonce`."""
        private_key = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(self._seed.encode()).digest())
        public_key = private_key.public_key().public_bytes_raw()
        device_id = hashlib.sha256(public_key).hexdigest()
        signed_payload = "|".join(
            ["v3", device_id, CLIENT, MODE, ROLE, SCOPE, str(timestamp), token or "", nonce, sys.platform, ""]
        )
        return {
            "minProtocol": PROTOCOL_VERSION,
            "maxProtocol": PROTOCOL_VERSION,
            "client": {
                "id": CLIENT,
                "mode": MODE,
                "displayName": "Deskhand",
                "version": "1",
                "platform": sys.platform,
            },
            "role": ROLE,
            "scopes": [SCOPE],
            "caps": ["approvals"],
            # The user saves one secret, and the gateway may be configured for a token or for a password.
            "auth": {"token": token, "password": token} if token else {},
            "device": {
                "id": device_id,
                "publicKey": _encode_base64url(public_key),
                "signature": _encode_base64url(private_key.sign(signed_payload.encode())),
                "signedAt": timestamp,
                "nonce": nonce,
            },
        }


def _encode_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
