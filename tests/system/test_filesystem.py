import os
import sys
from pathlib import Path

import pytest

from app.system.filesystem import expand_path, write_atomically


def test_only_a_home_directory_prefix_is_expanded():
    assert expand_path("~/notes.csv") == Path.home() / "notes.csv"
    assert expand_path("~notes.csv").name == "~notes.csv"


def test_failed_write_leaves_the_previous_file_and_nothing_else(tmp_path, monkeypatch):
    def fail_to_sync(_):
        raise OSError("disk full")

    (path := tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail_to_sync)
    with pytest.raises(OSError, match="disk full"):
        write_atomically(path, b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("file", b"old")]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions and links")
def test_new_file_is_private_and_an_existing_one_keeps_its_mode_and_link(tmp_path):
    write_atomically(path := tmp_path / "file", b"old")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    write_atomically(link, b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o640)
