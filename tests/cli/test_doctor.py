import threading

from app.cli import doctor
from app.system.paths import AppPaths


def test_timed_out_checks_are_reported_as_warnings(tmp_path, model, monkeypatch, fresh_keyring):
    prompt = threading.Event()  # simulates an unanswered system prompt
    monkeypatch.setenv("OLLAMA_HOST", model.url)
    monkeypatch.setattr(doctor, "CHECK_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(fresh_keyring, "get_password", lambda *_: prompt.wait(60))
    monkeypatch.setattr(doctor.readiness, "check_desktop", lambda **_: prompt.wait(60))
    try:
        checks = {check.name: check for check in doctor.run_diagnostics(AppPaths(tmp_path))}
    finally:
        prompt.set()
    for name in ("keyring", "desktop"):
        assert checks[name].status == "warning"
        assert checks[name].detail.startswith("Not checked: it gave no answer in 0.5 seconds.")
