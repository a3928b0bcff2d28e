from tests.support.app import launch_runtime


def test_knowledge_add_index_search_and_drop(deskhand, tmp_path):
    (directory := tmp_path.resolve() / "my notes & 笔记").mkdir()
    (directory / "boiler.md").write_text("# Boiler\n\nRefill it at one bar.\x1b[2J")
    (directory / "old.txt").write_bytes(b"caf\xe9")
    output = deskhand("knowledge", "add", str(directory))  # no app runs, so the command starts its own
    assert "Documents: 1." in output and "old.txt is not UTF-8" in output
    deskhand.launch_app("serve")
    assert deskhand("knowledge", "index", "--json")["read"] == 0
    assert str(directory) in deskhand("knowledge")
    output = deskhand("knowledge", "search", "refill", "boiler")
    assert f"{directory / 'boiler.md'}, line 3 (Boiler)" in output and "\x1b" not in output
    assert "none" in deskhand("knowledge", "add", str(directory / "none"), code=1)
    deskhand("knowledge", "drop", str(directory))
    assert "No folder is indexed" in deskhand("knowledge", "search", "boiler", code=1)


def test_memory_is_listed_and_deleted(deskhand):
    with launch_runtime(deskhand.home.data_directory) as app:
        for text in ("Tea, no sugar", "Trains, not planes"):
            app.runtime.agent.run_blocking(app.runtime.dependencies.builtin_servers.memory.store_fact(text))
        assert "Tea, no sugar" in deskhand("memory")
        [note] = deskhand("memory", "list", "train", "--json")["notes"]
        assert "--all" in deskhand("memory", "delete", code=1)
        assert app.http.delete("/api/memory").status_code == 400
        assert "Deleted 1 note." in deskhand("memory", "delete", str(note["id"]))
        assert deskhand("memory", "delete", "--all", "--json") == {"deleted": 1}
        assert "Nothing is remembered" in deskhand("memory", "list")
