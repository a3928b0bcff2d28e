"""Model adapter for every provider except Ollama, using the model layer of pydantic-ai."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import replace

import httpx2
from pydantic_ai import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model as ProviderModel
from pydantic_ai.settings import ModelSettings as RequestSettings

from app.config.settings import PROVIDER_URLS, ModelSettings
from app.models import service_apis, service_messages
from app.models.endpoint import build_response_error, has_cloud_tag, is_cloud
from app.models.model import ContextOverflowError, Json, ModelError, ModelInfo, ModelRequest, Reply
from app.protocol.limits import format_single_line
from app.store.secrets import SecretStore, get_url_origin

CLOUD_CONTEXT_TOKENS = 100_000
LOCAL_CONTEXT_TOKENS = 16_384
CLOUD_OUTPUT_TOKENS = 16_384  # includes thinking; OpenRouter checks the account's credit against it
QUERY_TIMEOUT_SECONDS = 10


class ServiceModel:
    def __init__(self, model_settings: ModelSettings, secrets: SecretStore) -> None:
        self._model_settings = model_settings
        self._url = str(model_settings.url).rstrip("/")
        self._origin = get_url_origin(self._url)
        self._secrets = secrets
        cloud = is_cloud(self._url)
        self._is_preset = self._url == PROVIDER_URLS[model_settings.provider]
        self._needs_key = cloud and self._is_preset
        context = model_settings.context or (CLOUD_CONTEXT_TOKENS if cloud else LOCAL_CONTEXT_TOKENS)
        has_vision = self._needs_key if model_settings.vision is None else model_settings.vision
        self._info = ModelInfo(str(model_settings.name), context, has_vision, cloud)
        self._is_inspected = cloud
        # A proxy from the environment must not get requests for a local or private address.
        self._http_client = httpx2.AsyncClient(trust_env=cloud, timeout=None)
        self._api = service_apis.select_api(model_settings)
        self._provider_models: dict[tuple[service_apis.Api, str], ProviderModel] = {}
        # The constructor runs in a worker thread. Import the SDK here, where no model timeout applies.
        with contextlib.suppress(exceptions.UserError):  # the first request reports it
            service_apis.build_provider_model(
                self._api, "none", self._url, self._info.name, self._http_client
            )

    async def refresh_info(self) -> ModelInfo:
        await self._query_server(f"{self._url}/models")  # proves the connection; any HTTP status passes
        if not is_cloud(self._url):
            await self._inspect_local_server()
        return self._info

    async def get_info(self) -> ModelInfo:
        if not self._is_inspected:
            await self._inspect_local_server()
        return self._info

    async def list_model_names(self) -> list[str]:
        response = await self._query_server(f"{self._url}/models")
        if response.is_error:
            raise self._build_status_error(response.status_code, response.text)
        return [str(model["id"]) for model in _parse_object(response).get("data") or ()]

    async def generate_reply(self, request: ModelRequest) -> Reply:
        api = self._api
        with self._translate_errors():
            try:
                return await self._stream_reply(request, api)
            except exceptions.ModelHTTPError as error:
                if self._is_preset or api == "chat" or error.status_code not in (404, 405):
                    raise
            # A gateway at a custom URL may serve this provider's models only as Chat Completions.
            reply = await self._stream_reply(request, "chat")
            self._api = "chat"
            return reply

    async def warm_cache(self, request: ModelRequest) -> None:
        """A request to a service may cost money, so none is sent in advance."""

    async def close_connection(self) -> None:
        await self._http_client.aclose()

    async def _stream_reply(self, request: ModelRequest, api: service_apis.Api) -> Reply:
        model = await self._get_provider_model(api)
        max_tokens = CLOUD_OUTPUT_TOKENS if self._info.cloud else self._info.reply_tokens
        settings = RequestSettings(max_tokens=max_tokens, cache=True)
        if request.thinking is not None:
            settings["thinking"] = request.thinking
        async with model_request_stream(
            model,
            service_messages.encode_messages(request.messages, has_vision=self._info.vision),
            model_settings=settings,
            model_request_parameters=service_messages.encode_tools(request.tools),
            instrument=False,
        ) as stream:
            async for event in stream:
                match event:
                    case PartStartEvent(part=TextPart(content=text)):
                        request.on_chunk(text)
                    case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                        request.on_chunk(text)
                    case _:
                        request.on_chunk("")
            response = stream.get()
        # A compatible server may send a finish reason of its own, which is reported as None.
        if response.finish_reason == "error" or (response.finish_reason is None and api != "chat"):
            raise self._build_interruption_error()
        return service_messages.decode_response(response, request)

    async def _get_provider_model(self, api: service_apis.Api) -> ProviderModel:
        if (key := (api, await self._load_api_key())) not in self._provider_models:
            # The fallback to Chat Completions may still have to import its SDK, which blocks.
            model = await asyncio.to_thread(
                service_apis.build_provider_model, *key, self._url, self._info.name, self._http_client
            )
            self._provider_models = {key: model}
            return model
        return self._provider_models[key]

    async def _inspect_local_server(self) -> None:
        """Read the loaded context length, and whether the server is an Ollama that forwards the model."""
        root, name = self._url.removesuffix("/v1"), self._info.name
        responses = await asyncio.gather(
            self._query_server(f"{root}/api/show", {"model": name}),
            *(self._query_server(url) for url in (f"{root}/props", f"{root}/api/v0/models")),
        )
        ollama_details, llamacpp_properties, lmstudio_list = map(_parse_object, responses)
        lengths = [
            llamacpp_properties.get("default_generation_settings", {}).get("n_ctx"),
            *(m.get("loaded_context_length") for m in lmstudio_list.get("data", ()) if m.get("id") == name),
        ]
        # The smaller one applies: the server rejects or truncates a longer prompt.
        known_lengths = [length for length in (*lengths, self._model_settings.context) if length]
        self._info = replace(
            self._info,
            cloud=bool(ollama_details.get("remote_host")) or has_cloud_tag(name),
            context=min(known_lengths, default=LOCAL_CONTEXT_TOKENS),
        )
        self._is_inspected = True

    async def _query_server(self, url: str, body: Json | None = None) -> httpx2.Response:
        headers = service_apis.build_headers(self._api, await self._load_api_key())
        with self._translate_errors():
            return await self._http_client.request(
                "POST" if body else "GET", url, json=body, headers=headers, timeout=QUERY_TIMEOUT_SECONDS
            )

    async def _load_api_key(self) -> str:
        key = await self._secrets.get_api_key(self._url)
        if not key and self._needs_key:
            raise ModelError(
                f"There is no key for {self._origin}. Save one in Settings, or with `deskhand key`."
            )
        return key or "none"  # with no key, each SDK would read one from the environment

    def _build_interruption_error(self) -> ModelError:
        return ModelError(f"The answer from {self._origin} broke off.", is_retryable=True)

    def _build_status_error(self, status: int, body: object, retry_after_seconds: float = 0) -> ModelError:
        detail = self._secrets.redact_text(service_messages.get_error_detail(body))
        if status == 401:
            return ModelError(
                f"{self._origin} refused the key. Save a good one in Settings, or with `deskhand key`."
            )
        return build_response_error(self._origin, self._info.name, status, detail, retry_after_seconds)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ModelContextWindowExceededError as error:
            raise ContextOverflowError(self._info.name) from error
        except exceptions.ModelQuotaExceededError as error:  # a 429 that waiting does not end
            raise self._build_status_error(402, error.body) from error
        except exceptions.ModelHTTPError as error:
            raise self._build_status_error(error.status_code, error.body, error.retry_after or 0) from error
        except (exceptions.ModelConnectionError, httpx2.TransportError) as error:
            if getattr(error, "phase", None) == "read":
                raise self._build_interruption_error() from error
            raise ModelError(
                f"{self._origin} is not answering. Check that it runs, and the model's address in Settings.",
                is_retryable=True,
            ) from error
        except exceptions.ContentFilterError as error:
            raise ModelError(f"{self._info.name} refused to answer.") from error
        except exceptions.UserError as error:
            detail = format_single_line(str(error), 300)
            raise ModelError(f"{self._info.name} cannot take this request: {detail}") from error
        except (exceptions.AgentRunError, ValueError, TypeError, AttributeError) as error:
            if isinstance(error, exceptions.ModelAPIError) and error.in_stream:
                raise self._build_status_error(-1, error.body or error.message) from error
            raise self._build_interruption_error() from error


def _parse_object(response: httpx2.Response) -> Json:
    """Return {} unless `response` is a successful JSON object."""
    with contextlib.suppress(ValueError):
        if response.is_success and isinstance(data := response.json(), dict):
            return data
    return {}
