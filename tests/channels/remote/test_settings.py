import pytest

from app.config.settings import load_settings
from app.protocol.errors import InvalidInputError


def load_config_text(directory, text):
    (directory / "config.toml").write_text(text, encoding="utf-8")
    return load_settings(directory / "config.toml").file


@pytest.mark.parametrize("channel", ["openclaw", "openfang"])
def test_unconfigured_channel_reports_setup_and_creates_no_client(api, channel):
    api.set_master_switch(True)
    api.set_channel_switch(True, channel)
    error_response = api.post_expecting_error("agent/tasks", 409, channel=channel, instruction="Go")
    assert f"under [{channel}] in {api.home.config}" in error_response
    assert api.runtime.agent.channels[channel]._agent is None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ws://127.0.0.1:18789", "http://127.0.0.1:18789"),
        ("wss://claws.test/news/ ", "https://claws.test/news"),
    ],
)
def test_websocket_url_is_normalized_to_http(tmp_path, typed, meant):
    assert (
        load_config_text(tmp_path, f'[openclaw]\nprogram = "OpenClaw"\nurl = "{typed}"').openclaw.url == meant
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[openclaw]\nurl = "http://127.0.0.1:1"', "needs program"),
        ('[openclaw]\nprogram = "claw"', "'qwenpaw' or 'openclaw'"),
        ('[openclaw]\nprogram = "qwenpaw"\nagent = "a\\nX-Other: b"', "openclaw.agent"),
        ('[openfang]\nurl = "127.0.0.1:4200"', "full address"),
        ('[openfang]\nurl = "http://127.0.0.1:1/#token=hush"', "deskhand token"),
        ('[openfang]\nurl = "http://me:hush@127.0.0.1:1"', "deskhand token"),
    ],
)
def test_config_error_omits_rejected_value(tmp_path, text, words):
    with pytest.raises(InvalidInputError, match=words) as error_response:
        load_config_text(tmp_path, text)
    assert "hush" not in str(error_response.value)
