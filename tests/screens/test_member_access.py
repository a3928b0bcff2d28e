import pytest

from app.screens.browser.member_access import rewrite_member_access


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a.b?.c(...d.e)", "a[$b]?.[$c](...d[$e])"),
        ("a ? .5 : 1.5e3 + b?.[0]", "a ? .5 : 1.5e3 + b?.[0]"),
        (r'"a.b\".c" + d.e // f.g', r'"a.b\".c" + d[$e]  '),
        ("/a.b[/'{]/.test(c) /* d.e */", " restoreExec(/a.b[/'{]/)[$test](c)  "),
        ("a.b / c.d / (e) / f.g / 2", "a[$b] / c[$d] / (e) / f[$g] / 2"),
        ("return /a.b/", "return  restoreExec(/a.b/)"),
        ("`a.b ${{ c: `${d.e}.f` }.c} g.h`.length", "`a.b ${{ c: `${d[$e]}.f` }[$c]} g.h`[$length]"),
    ],
)
def test_only_member_access_is_rewritten(source, expected):
    assert rewrite_member_access(source).source == expected
