def test_make_list_run_and_remove_a_plugin(deskhand, tmp_path):
    deskhand.launch_app("serve")
    assert "Greet a person" in deskhand("plugins", "new", "hello", "--in", str(tmp_path))
    plugins = deskhand("plugins", "list", "--json")["plugins"]
    assert [plugin["id"] for plugin in plugins if plugin["entries"]] == ["hello", "reminders", "system"]
    assert (
        deskhand("plugins", "--json")["plugins"]
        == deskhand("plugins", "--json", "list")["plugins"]
        == plugins
    )
    assert "~no-such-user" in deskhand("plugins", "add", "~no-such-user", code=1)
    assert 'no plugin ""' in deskhand("plugins", "remove", "", code=1)
    assert "switched off" in deskhand("run", "plugins", "system.battery", code=1)
    deskhand("switch", "agent", "on")
    deskhand("switch", "plugins", "on")
    assert "Hello, Ann!" in deskhand("run", "plugins", 'hello.greet {"name": "Ann"}')
    deskhand("plugins", "remove", "hello")
    assert 'no plugin "hello"' in deskhand("plugins", "remove", "hello", code=1)
    (tmp_path / "hello" / "server.py").write_text("oops")
    assert "NameError" in deskhand("plugins", "add", str(tmp_path / "hello"), code=1)
