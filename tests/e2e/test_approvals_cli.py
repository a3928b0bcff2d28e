"""`deskhand approvals --grant`, as a script calls it before any app runs."""


def test_grant_is_stored_without_a_running_app(deskhand):
    output = deskhand("approvals", "--grant", "change", "CRM.example.com/customers")
    assert output == "change   https://crm.example.com\n"
    assert deskhand("approvals", "--revoke", "change", "crm.example.com", "--json") == {"grants": []}
