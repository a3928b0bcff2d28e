import ast
import sys

import pytest

from installer import bootstrap


def test_script_parses_on_an_old_python():
    assert ast.parse((bootstrap.ROOT / "installer/bootstrap.py").read_text(), feature_version=(3, 8)).body


def test_required_python_is_the_one_that_runs_the_tests():
    assert f"{sys.version_info.major}.{sys.version_info.minor}" == bootstrap.PYTHON_VERSION


def test_unavailable_python_version_is_reported(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setattr(bootstrap, "PYTHON_VERSION", "3.99")
    with pytest.raises(SystemExit, match=r"needs Python 3\.99.*python\.org"):
        bootstrap.require_python(bootstrap.find_uv())
