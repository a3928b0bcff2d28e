"""A kept routine that goes from a logged-in site to a second site stays unattended."""

from tests.support.servers import Response


def test_kept_routine_does_not_ask_for_its_second_site(save_routine, site, monkeypatch):
    monkeypatch.setattr("app.screens.browser.url_policy.is_private", lambda host: False)
    site.add_page("/", Response("Invoice 4821", headers={"Set-Cookie": "session=abc"}))
    site.add_page("/ledger", "<input aria-label=Invoice>")

    def copy_invoice(driver):
        driver.call_and_answer(
            "navigate", {"approve": True}, url=f"http://ledger.localhost:{site.port}/ledger"
        )
        driver.act_on("Invoice", "type", text="4821")
        return "Done."

    routine = save_routine("copy the invoice number to the ledger", copy_invoice)
    site.hits.clear()
    routine.replay_for_result()
    assert "/ledger" in site.hits
