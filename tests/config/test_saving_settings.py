import re
import sys
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import BaseModel

from app.config import toml_editor
from app.config.settings import ConfigFile, Provider, Role, read_config, save_config
from app.protocol.errors import InvalidInputError

VERSION_1 = Path(__file__).with_name("samples") / "config-1.toml"
INTERLEAVED_DOTTED_KEYS = (
    "tiers.local.name = 'x' # c1\nmodel.name = '''\n# text\n'''\ntiers.frontier.name = 'y'\n[files] # c2"
)
LAYOUTS = [
    "",
    "# only a comment",
    '# c1\nmodel = { name = "a#b", context = 4096 } # c2\nlimits.steps = 2 # c3\nswarm.tasks = 1\n# c4',
    "[tiers.local] # c1\nname = 'x'\n[limits]\n# c2\nsteps = 1 # c3\n# c4\n[tiers.frontier]\nname='y' # c5",
    INTERLEAVED_DOTTED_KEYS,
    '[swarm]\nservers = { a = { command = "x" } } # c1\n[files]\nfolders = [ # c2\n  "/a", # c3\n  "/b"\n]\n',
    VERSION_1.read_text(encoding="utf-8"),
]
TEXT = st.text(max_size=6) | st.sampled_from(['C:\\a "b"', "'''\n\"\"\"", "#x", "\n\\\n", "\x1b", "a\r\nb"])
VALUES = {
    ("model", "name"): TEXT,
    ("model",): st.just({"provider": "openai", "name": "n", "price": {"input": 1, "output": 2.5}}),
    ("tiers",): st.nothing(),
    ("tiers", "local"): st.fixed_dictionaries({"name": TEXT}),
    ("tiers", "frontier", "price"): st.just({"input": 1}),
    ("limits", "steps"): st.integers(1, 9),
    ("limits", "cost"): st.just(0.5),
    ("files", "folders"): st.sampled_from([[], ["/b"], ["/a", "/b", "/c"]]),
    ("swarm", "tasks"): st.just(3),
    ("swarm", "servers", "a"): st.fixed_dictionaries({"env": st.dictionaries(TEXT, TEXT, max_size=2)}),
    ("swarm", "servers", "github"): st.just({}),
}
CHANGE = st.sampled_from(list(VALUES)).flatmap(lambda key: st.tuples(st.just(key), st.none() | VALUES[key]))


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "config.toml"


def test_version_1_opens():
    file = read_config(VERSION_1)
    assert (file.model.name, file.tiers["frontier"].price.output) == ("qwen3.5:9b", 15.5)
    assert (file.roles["librarian"], file.limits.cost_per_day, file.history.days) == ("local", 10, 90)
    assert (file.desktop.stop_key, file.ask.key, file.browser.tasks) == ("ctrl+shift+q", "ctrl+alt+d", 3)
    assert file.files.folders == [Path.home() / "Documents", Path.home() / "项目"]
    assert file.swarm.servers["github"].token == "github"
    assert (file.swarm.servers["notes"].token_env, file.openfang.agent) == ("NOTES_TOKEN", "researcher")


def test_settings_manual_documents_every_setting():
    def list_field_names(annotation):
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return {
                field_name
                for name, field in annotation.model_fields.items()
                for field_name in (name, *list_field_names(field.annotation))
            }
        return {name for inner in get_args(annotation) for name in list_field_names(inner)}

    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    documented_names = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    assert {*list_field_names(ConfigFile), *get_args(Role), *get_args(Provider)} - documented_names == set()


@given(st.sampled_from(LAYOUTS), st.lists(CHANGE, min_size=1, max_size=4))
def test_update_applies_values_and_preserves_comments_in_any_layout(text, changes):
    # A new table among these keys is refused: see test_invalid_change_is_rejected_and_the_file_is_unchanged.
    assume(text != INTERLEAVED_DOTTED_KEYS or not any(key == ("model",) and value for key, value in changes))
    comments = re.findall(r"# (?:c\d|only a comment|for chat|letters|Every key)", text)
    for key, value in changes:
        expected = toml_editor.apply_changes(tomllib.loads(text), {key: value})
        text = toml_editor.update_document(text, expected)
        assert tomllib.loads(text) == expected
        assert [text.count(comment) for comment in comments] == [1] * len(comments)


def test_only_the_changed_line_changes(config_path):
    before = b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    config_path.write_bytes(before)
    assert save_config(config_path, {("model", "name"): "other"}).model.name == "other"
    assert config_path.read_bytes() == before.replace(b"qwen3.5:9b", b"other")


def test_removed_key_leaves_its_comment_in_place(config_path):
    config_path.write_text("[limits]\ncost = 1\nsteps = 5 # enough\nseconds = 9\n")
    save_config(config_path, {("limits", "steps"): None})
    assert config_path.read_text() == "[limits]\ncost = 1\n# enough\nseconds = 9\n"


@pytest.mark.parametrize(
    ("text", "changes", "expected_error"),
    [
        ("# mine\n", {("limits", "steps"): 0}, "^limits.steps: .*greater than 0"),
        ("# mine\n", {("limits", "steps"): 5, ("browser", "cdp_url"): "here"}, "cdp_url: must be a full"),
        ("# mine\n", {("ask", "key"): "Shift + Esc"}, "must be different keys"),
        pytest.param(
            *("# mine\n", {("files", "folders"): ["~nobody-has-this-name/x"]}, "folders.0: .*~"),
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows has a folder for any name"),
        ),
        ("# mine\n", {("browser", "executable"): "\ud800"}, "characters|valid string"),
        ("[limits", {("limits", "steps"): 5}, "config.toml is not valid TOML"),
        ('[files]\nfolders = ["C:\\Users"]', {("limits", "steps"): 5}, "line 2.*single quotes"),
        ("a = \u201cb\u201d", {("limits", "steps"): 5}, "line 1.*curly quote"),
        (INTERLEAVED_DOTTED_KEYS, {("model", "price"): {"input": 1, "output": 2}}, "layout.*by hand"),
        ("limits = 3", {("limits", "steps"): 5}, "limits must be a table"),
        ("colour = 3", {("limits", "steps"): 5}, "config.toml has a mistake: colour"),
        ("version = 2", {("limits", "steps"): 5}, "newer Deskhand"),
    ],
)
def test_invalid_change_is_rejected_and_the_file_is_unchanged(config_path, text, changes, expected_error):
    config_path.write_text(text, encoding="utf-8")
    with pytest.raises(InvalidInputError, match=expected_error):
        save_config(config_path, changes)
    assert config_path.read_text() == text
    assert list(config_path.parent.iterdir()) == [config_path]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_saving_preserves_symlink_and_file_mode(config_path, tmp_path):
    (target_path := tmp_path / "dotfiles.toml").write_text("# mine\n")
    target_path.chmod(0o640)
    config_path.symlink_to(target_path)
    save_config(config_path, {("history", "days"): 7})
    assert config_path.is_symlink() and read_config(target_path).history.days == 7
    assert target_path.stat().st_mode & 0o777 == 0o640
