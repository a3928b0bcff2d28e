"""The kinds of secret that `deskhand secret add` saves."""

from click.testing import CliRunner

from app.cli.credentials import secret

SEED = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ"


def test_secret_kinds_are_saved_and_listed(tmp_path, fresh_keyring):
    def add_secret(name, value, *options):
        runner = CliRunner(env={"DESKHAND_HOME": str(tmp_path)})
        return runner.invoke(secret, ["add", name, "shop.example", *options], input=f"{value}\n")

    add_secret("key", SEED.lower(), "--totp")
    add_secret("uri", f"otpauth://totp/Shop?secret={SEED}")
    assert add_secret("web", "correct horse", "--http-user", "ada").output.splitlines() == [
        "key  https://shop.example  one-time code",
        "uri  https://shop.example  one-time code",
        "web  https://shop.example  HTTP user ada",
    ]
    assert add_secret("both", SEED, "--totp", "--http-user", "ada").exit_code == 2
    assert add_secret("second", "battery staple", "--http-user", "bob").exit_code != 0
    assert {name for _, name in fresh_keyring.entries} == {"site:key", "site:uri", "site:web"}
