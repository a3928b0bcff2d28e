"""Client for the OpenClaw gateway's Responses endpoint. Closing the stream stops the run."""

import contextlib
from functools import partial
from typing import Any

from app.channels.dependencies import Dependencies
from app.channels.remote.http_client import RemoteAgentInfo, RemoteHttpClient
from app.channels.remote.openclaw_device import DeviceIdentity
from app.channels.remote.openclaw_socket import GatewayEventListener
from app.channels.remote.run import RemoteCall, RemoteRun
from app.models.model import Json
from app.protocol.errors import DeskhandError

PROGRAM = RemoteAgentInfo(
    "OpenClaw",
    "openclaw",
    "http://127.0.0.1:18789",
    "Run `openclaw config set gateway.http.endpoints.responses.enabled true`, and restart the gateway.",
)
# The gateway's placeholders for an empty answer, and for most error messages.
EMPTY_ANSWER_PLACEHOLDER = "No response from OpenClaw."
GENERIC_ERROR_MESSAGE = "internal error"


class OpenClawAgent:
    label = PROGRAM.label

    def __init__(self, dependencies: Dependencies) -> None:
        settings = dependencies.settings.file.openclaw
        self._agent_id = settings.agent and settings.agent.lower()
        self._model = f"openclaw/{self._agent_id}" if self._agent_id else "openclaw"
        self._client = RemoteHttpClient(PROGRAM, settings.url, dependencies.secrets)
        self._device = DeviceIdentity(dependencies.secrets)

    async def check_ready(self) -> None:
        client = self._client
        await client.load_token()
        await client.get_json("/readyz")
        match await client.get_json("/v1/models"):  # unlike /readyz, requires the token and the endpoint
            case {"data": list(models)}:
                model_ids = [str(model["id"]) for model in models]
            case _:
                raise client.build_protocol_error()
        if self._model not in model_ids:
            agents = ", ".join(name.removeprefix("openclaw/") for name in model_ids if "/" in name)
            raise DeskhandError(
                f'OpenClaw has no agent "{self._agent_id}". Set openclaw.agent to one of: {agents}.'
            )

    async def run_task(self, run: RemoteRun) -> str:
        client, token = self._client, await self._client.load_token()
        session_key = f"agent:{self._agent_id}:{run.session_id}" if self._agent_id else run.session_id
        listener = GatewayEventListener(run)
        try:
            await listener.subscribe_to_session(
                client.url, await self._device.load_seed(), token, session_key
            )
        except DeskhandError as error:
            # Continuing is safe: OpenClaw denies any approval request that no client can answer.
            run.record_step(
                RemoteCall("watch", {}, "OpenClaw's steps and approvals cannot be shown"),
                str(error),
                ok=False,
            )
        headers = {"x-openclaw-session-key": session_key}
        events = client.stream_events(run, "/v1/responses", partial(self._build_body, run), headers=headers)
        async with contextlib.aclosing(events):
            async for _, event in events:
                match event:
                    case {"type": "response.output_text.delta", "delta": str(delta)} if (
                        not listener.is_subscribed
                    ):
                        run.append_text(
                            delta
                        )  # a subscribed listener reports the text, in order with the steps
                    case {"response": {"status": "completed" | "incomplete" | "failed"} as response}:
                        await listener.drain_events()
                        run.record_usage(response.get("usage"))
                        return self._extract_answer(response, listener.lifecycle_error)
        raise client.build_disconnect_error()

    async def close_connection(self) -> None:
        await self._client.close_connection()

    def _build_body(self, run: RemoteRun) -> Json:
        images = [
            {"type": "input_image", "source": {"type": "base64", "media_type": media_type, "data": data}}
            for media_type, data in run.encode_images()
        ]
        content = [{"type": "input_text", "text": run.message}, *images]
        return {
            "model": self._model,
            "stream": True,
            "input": [{"type": "message", "role": "user", "content": content}],
        }

    def _extract_answer(self, response: Any, lifecycle_error: str) -> str:
        if response["status"] == "failed":
            reason = (response.get("error") or {}).get("message", GENERIC_ERROR_MESSAGE)
            if "couldn't generate a response" in lifecycle_error:
                return ""
            raise self._client.build_task_error(
                lifecycle_error or reason if reason == GENERIC_ERROR_MESSAGE else reason
            )
        parts = [part for item in response.get("output") or () for part in item.get("content") or ()]
        text = "".join(part["text"] for part in parts if part.get("type") == "output_text")
        if response["status"] == "incomplete":
            raise DeskhandError(f"OpenClaw's model reached its output limit. It had written: {text}")
        return "" if text == EMPTY_ANSWER_PLACEHOLDER else text


connect = OpenClawAgent
