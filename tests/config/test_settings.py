import pytest

from app.config.settings import load_settings
from app.protocol.errors import InvalidInputError


@pytest.fixture
def load_config(tmp_path):
    def load_content(content=b""):
        (tmp_path / "config.toml").write_bytes(content)
        try:
            return load_settings(tmp_path / "config.toml")
        finally:
            assert (tmp_path / "config.toml").read_bytes() == content

    return load_content


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"[limits\n", "not valid TOML.*line 1"),
        (b'[browser]\ndownloads = "C:\\Users\\me"', "single quotes"),
        (b"[limits]\nstep = 3", "limits.step: unknown name"),
        (b"[limits]\nsteps = 0", "limits.steps: Input should be greater than 0"),
        (b"[limits]\nseconds = inf", "finite"),
        (b'[browser]\nheadless = "no"', "browser.headless: Input should be a valid boolean"),
        (b'[model]\nprovider = "openai"', "needs a model name"),
        (b'[model]\nurl = "localhost"', "model.url: must be a full address"),
        (b'[tiers.cheap]\nname = "x"', "tiers.cheap: Input should be 'local' or 'frontier'"),
        (b"version = 2", "version"),
        ("[limits]".encode("utf-16"), "Save it again as UTF-8"),
    ],
)
def test_invalid_file_is_reported_and_unchanged(load_config, content, expected_error):
    with pytest.raises(InvalidInputError, match=f"config.toml.*{expected_error}"):
        load_config(content)


def test_api_key_in_the_file_is_not_echoed_in_the_error(load_config):
    with pytest.raises(InvalidInputError) as raised:
        load_config(b'[model]\napi_key = "sk-secret"')
    assert "sk-secret" not in str(raised.value)


def test_file_with_bom_and_crlf_is_loaded(load_config):
    assert load_config(b"\xef\xbb\xbf[limits]\r\nsteps = 7\r\n").limits.steps == 7


def test_one_model_serves_both_tiers_unless_a_tier_has_its_own(load_config):
    settings = load_config(
        b'model.name = "small"\ntiers.frontier = { provider = "openrouter", name = "big" }'
    )
    assert (settings.get_model_settings("local").name, settings.get_model_settings("local").url) == (
        "small",
        "http://127.0.0.1:11434",
    )
    assert settings.get_model_settings("frontier").url == "https://openrouter.ai/api/v1"
    assert load_config(b'model.name = "one"').get_model_settings("frontier").name == "one"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        (":99", "http://127.0.0.1:99"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("https://box", "https://box"),
    ],
)
def test_environment_overrides_the_config_file(load_config, monkeypatch, host, url):
    for name, value in {"OLLAMA_HOST": host, "DESKHAND_MODEL": "m", "DESKHAND_MODEL_TIMEOUT": "9"}.items():
        monkeypatch.setenv(name, value)
    settings = load_config(b'tiers.frontier = { provider = "openai", name = "big" }')
    choice = settings.get_model_settings("frontier")
    assert (choice.provider, choice.name, choice.url, settings.limits.model_seconds) == (
        "ollama",
        "m",
        url,
        9,
    )


def test_invalid_environment_variable_is_reported(load_config, monkeypatch):
    monkeypatch.setenv("DESKHAND_HTTP_PORT", "eighty")
    with pytest.raises(InvalidInputError, match="DESKHAND_HTTP_PORT: Input should be a valid integer"):
        load_config()
