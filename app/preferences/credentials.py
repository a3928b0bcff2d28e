"""Lists, saves and removes API keys, tokens and site secrets. No command returns a value."""

from dataclasses import dataclass
from typing import Literal

from app.channels.swarm.profiles import load_profiles_in_thread
from app.config.settings import PROVIDER_URLS, ModelSettings
from app.models.recommendations import load_recommendations
from app.preferences.service import PreferencesService
from app.protocol.errors import InvalidInputError
from app.store.secrets import SecretKind, get_url_origin
from app.system.service import service_command

CredentialKind = Literal["key", "token", "secret"]
REMOTE_AGENTS = ("openclaw", "openfang")  # each has a token with the same name


@dataclass(frozen=True)
class Credential:
    kind: CredentialKind
    name: str  # for a key, the site that receives it
    # Only for a secret:
    site: str = ""
    secret_kind: SecretKind = SecretKind.TEXT
    username: str = ""


@service_command
async def list_key_sites(preferences: PreferencesService) -> list[str]:
    """Return the sites that may need an API key: those configured, and the recommended providers."""
    dependencies = preferences.dependencies
    config_file, profile_set = dependencies.settings.file, await load_profiles_in_thread(dependencies)
    model_choices = [
        *config_file.tiers.values(),
        config_file.model,
        *(profile.model for profile in profile_set.profiles.values()),
    ]
    urls = [
        *(
            choice.url or PROVIDER_URLS[choice.provider]
            for choice in model_choices
            if isinstance(choice, ModelSettings) and choice.provider != "ollama"
        ),
        *(PROVIDER_URLS[service.provider] for service in load_recommendations().services if service.keys),
    ]
    return list(dict.fromkeys(map(get_url_origin, urls)))


@service_command
async def list_token_names(preferences: PreferencesService) -> list[str]:
    servers = preferences.dependencies.settings.file.swarm.servers.values()
    plugin_token_names = await preferences.plugins.list_token_names()
    return list(
        dict.fromkeys(
            [*REMOTE_AGENTS, *(server.token for server in servers if server.token), *plugin_token_names]
        )
    )


@service_command
async def list_credentials(preferences: PreferencesService) -> list[Credential]:
    """A keyring cannot be enumerated, so look up each name that the settings can refer to."""
    secrets = preferences.dependencies.secrets
    return [
        *[
            Credential("key", site)
            for site in await list_key_sites(preferences)
            if await secrets.get_api_key(site)
        ],
        *[
            Credential("token", name)
            for name in await list_token_names(preferences)
            if await secrets.get_token(name)
        ],
        *[
            Credential("secret", name, secret.site, secret.kind, secret.username)
            for name, secret in (await secrets.list_site_secrets()).items()
        ],
    ]


@service_command
async def load_secrets(preferences: PreferencesService) -> None:
    """Read every saved value, so that `SecretStore.redact_text` masks it. A locked keyring is an error."""
    for credential in await list_credentials(preferences):
        if credential.kind == "secret":
            await preferences.dependencies.secrets.get_site_secret(credential.name)


@service_command
async def save_credential(
    preferences: PreferencesService, credential: Credential, value: str, *, new: bool = False
) -> None:
    secrets = preferences.dependencies.secrets
    if new and credential.name in await secrets.get_secret_sites():
        raise InvalidInputError(f'There is already a secret named "{credential.name}". Choose another name.')
    if credential.kind == "key":
        await secrets.set_api_key(credential.name, value, memory_fallback=True)
    elif credential.kind == "token":
        await secrets.set_token(credential.name, value.strip(), memory_fallback=True)
    else:
        await secrets.add_site_secret(
            credential.name,
            credential.site,
            value,
            kind=credential.secret_kind,
            username=credential.username,
            memory_fallback=True,
        )
    preferences.reconfigure_channels()


@service_command
async def remove_credential(preferences: PreferencesService, credential: Credential) -> None:
    secrets = preferences.dependencies.secrets
    removers = {
        "key": secrets.remove_api_key,
        "token": secrets.remove_token,
        "secret": secrets.remove_site_secret,
    }
    await removers[credential.kind](credential.name)
    preferences.reconfigure_channels()
