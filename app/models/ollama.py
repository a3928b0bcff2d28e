"""Model adapter for Ollama, using the `ollama` library."""

import base64
import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx
import ollama

from app.config.settings import ModelSettings
from app.models import tool_call_emulation
from app.models.endpoint import build_response_error, has_cloud_tag, is_cloud
from app.models.model import (
    UNSEEN_IMAGE_NOTICE,
    ContextOverflowError,
    Json,
    Message,
    ModelError,
    ModelInfo,
    ModelRequest,
    Reply,
    StopReason,
    ToolCall,
)
from app.models.ollama_client import create_chat_client, create_client, fetch_model_details, load_ssl_context
from app.models.reply_text import strip_reasoning
from app.protocol.task import Usage

DEFAULT_CONTEXT_TOKENS = 16_384
SMALL_MODEL_PARAMETERS = 7e9  # a smaller model's replies are always constrained by a schema
KEEP_ALIVE = "30m"  # longer than the wait for an approval; Ollama's default is 5 minutes
_PARSE_ERROR = re.compile(r"pars(?:e|ing)\b.*tool|tool.*pars(?:e|ing)|XML syntax|invalid character", re.I)


class OllamaModel:
    def __init__(self, model_settings: ModelSettings) -> None:
        self._model_settings = model_settings
        self._url = str(model_settings.url)
        load_ssl_context(self._url)  # blocking, and adapters are constructed in a worker thread
        self._info: ModelInfo | None = None
        self._name = model_settings.name
        self._capabilities: frozenset[str] = frozenset()
        self._parameter_count: int | None = None

    async def refresh_info(self) -> ModelInfo:
        with self._translate_errors():
            name = self._name = self._model_settings.name or await self._select_default_model()
            details = await fetch_model_details(self._url, name)
        capabilities = details.capabilities
        if "completion" not in capabilities:
            raise ModelError(f"{name} cannot chat. Choose another model in Settings.")
        requested_context = self._model_settings.context or DEFAULT_CONTEXT_TOKENS
        max_context = details.context_length or requested_context
        has_vision = "vision" in capabilities and self._model_settings.vision is not False
        self._capabilities, self._parameter_count = capabilities, details.parameter_count
        cloud = is_cloud(self._url) or details.is_remote
        is_self_hosted = bool(details.parameter_count) and not cloud
        self._info = ModelInfo(
            name, min(requested_context, max_context), has_vision, cloud, is_self_hosted=is_self_hosted
        )
        return self._info

    async def get_info(self) -> ModelInfo:
        return self._info or await self.refresh_info()

    async def generate_reply(self, request: ModelRequest) -> Reply:
        info = await self.get_info()
        return await self._send_request(request, info, info.reply_tokens)

    async def warm_cache(self, request: ModelRequest) -> None:
        if (info := await self.get_info()).is_self_hosted:
            await self._send_request(request, info, 1)

    async def _send_request(self, request: ModelRequest, info: ModelInfo, max_tokens: int) -> Reply:
        messages, tools, require_call = request.messages, request.tools, request.require_call
        format_schema = None
        if tools and self._should_use_format(request, info):
            messages = tool_call_emulation.rewrite_messages(messages, tools, require_call=require_call)
            format_schema = tool_call_emulation.build_format_schema(
                request.applicable_tools or tools, require_call=require_call
            )
        body_fields = {
            "messages": [_encode_message(message, info) for message in messages if not _is_empty(message)],
            "tools": []
            if format_schema
            else [_replace_boolean_schemas(tool.to_function_schema()) for tool in tools],
            "truncate": False,  # otherwise Ollama drops the oldest messages of a long prompt
        }
        text, thinking, calls, chunk = "", "", [], None
        with self._translate_errors():
            async with create_chat_client(self._url, body_fields) as client:
                stream = await client.chat(
                    info.name,
                    format=format_schema,
                    think=self._select_thinking(request, info),
                    # num_ctx stays the same for every request, since changing it reloads the model.
                    options={"num_ctx": info.context, "num_predict": max_tokens},
                    keep_alive=KEEP_ALIVE,
                    stream=True,
                )
                try:
                    async with contextlib.aclosing(stream):
                        async for chunk in stream:
                            text += chunk.message.content or ""
                            thinking += chunk.message.thinking or ""
                            request.on_chunk(chunk.message.content or "")
                            for call in chunk.message.tool_calls or ():
                                calls.append(ToolCall(call.function.name, dict(call.function.arguments)))
                except ollama.ResponseError as error:
                    if not tools or 0 < error.status_code < 500 or not _PARSE_ERROR.search(str(error.error)):
                        raise
                    # The same request would fail again, so the model is told, as of any malformed call.
                    return Reply(Message("assistant", "", calls=(ToolCall("", str(error.error)),)), Usage())
        if chunk is None or not chunk.done:
            raise ModelError("Ollama's answer broke off.", is_retryable=True)
        if (chunk.prompt_eval_count or 0) >= info.context:
            raise ContextOverflowError(info.name)
        message = Message("assistant", text, calls=tuple(calls))
        if format_schema and not calls:
            message = tool_call_emulation.parse_reply(strip_reasoning(text), require_call=require_call)
        return Reply(
            replace(message, thinking=thinking),
            Usage(input_tokens=chunk.prompt_eval_count or 0, output_tokens=chunk.eval_count or 0),
            StopReason.LENGTH if chunk.done_reason == "length" else StopReason.END,
        )

    def _should_use_format(self, request: ModelRequest, info: ModelInfo) -> bool:
        if "tools" not in self._capabilities:
            return True
        if self._model_settings.tool_calls:
            return self._model_settings.tool_calls == "format"
        is_small = (self._parameter_count or math.inf) < SMALL_MODEL_PARAMETERS
        return not info.cloud and (  # Ollama's cloud ignores `format`
            is_small
            or tool_call_emulation.has_failed_call(request.messages, require_call=request.require_call)
        )

    def _select_thinking(self, request: ModelRequest, info: ModelInfo) -> bool | None:
        if "thinking" not in self._capabilities:
            return False  # True would be an error
        return False if request.thinking is None and not info.cloud else request.thinking

    async def close_connection(self) -> None:
        """Each request closes its own client."""

    async def _select_default_model(self) -> str:
        """Return the newest local model that supports tools, or else the newest that can chat."""
        async with create_client(self._url) as client:
            installed_models = (await client.list()).models
        names: list[str] = [
            model.model for model in installed_models if model.model and not has_cloud_tag(model.model)
        ]
        chat_models = []
        for name in names:
            details = await fetch_model_details(self._url, name)
            if details.is_remote or "completion" not in details.capabilities:
                continue
            if "tools" in details.capabilities:
                return name
            chat_models.append(name)
        if not chat_models:
            raise ModelError("Ollama has no chat model yet. Download one in Settings, or with `ollama pull`.")
        return chat_models[0]

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (ConnectionError, httpx.ConnectError) as error:
            raise ModelError(
                f"Ollama is not answering at {self._url}. Start it, or choose another model in Settings.",
                is_retryable=True,
            ) from error
        except ollama.ResponseError as error:
            name = self._name
            if error.status_code == 404 and name:
                self._info = None
                raise ModelError(
                    f"Ollama does not have {name}. Download it in Settings, or with `ollama pull {name}`."
                ) from error
            if error.status_code == 401:
                raise ModelError(
                    f"Ollama is not signed in, which {name} needs. Run `ollama signin`."
                ) from error
            raise build_response_error("Ollama", str(name), error.status_code, str(error.error)) from error
        except httpx.HTTPError as error:
            raise ModelError("Ollama's answer broke off.", is_retryable=True) from error
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(
                f"The answer from {self._url} is not one of Ollama's.", is_retryable=True
            ) from error


def _replace_boolean_schemas(value: Any, *, is_properties: bool = False) -> Any:
    """Replace each boolean property schema with `{}`, because Ollama parses only object schemas."""
    if isinstance(value, list):
        return [_replace_boolean_schemas(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: {}
        if is_properties and isinstance(item, bool)
        else _replace_boolean_schemas(item, is_properties=key == "properties" and not is_properties)
        for key, item in value.items()
    }


def _is_empty(message: Message) -> bool:
    return message.role == "assistant" and not (message.text.strip() or message.calls)


def _encode_message(message: Message, info: ModelInfo) -> Json:
    encoded: Json = {"role": message.role, "content": message.text}
    if message.images and info.vision:
        encoded["images"] = [base64.b64encode(image).decode() for image in message.images]
    elif message.images:
        encoded["content"] += UNSEEN_IMAGE_NOTICE
    if message.thinking:
        encoded["thinking"] = message.thinking
    if message.calls:
        encoded["tool_calls"] = [
            {"function": {"name": c.name, "arguments": c.arguments if isinstance(c.arguments, dict) else {}}}
            for c in message.calls
        ]
    if message.answered_call:
        encoded["tool_name"] = message.answered_call.name
    return encoded
