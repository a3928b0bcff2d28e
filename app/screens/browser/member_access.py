"""Rewrites each `object.name` in the page script to `object[$name]`. page/builtins.js defines the keys."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      (?P<space> \s+ )
    | (?P<comment> //.* | /\*[\s\S]*?\*/ )
    | (?P<operand> "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \.?\d[\w.]* | \+\+ | -- | [)\]] )
    | (?P<member> (?P<operator>\?\.|\.) (?P<name>[A-Za-z_$][\w$]*) )
    | (?P<keyword> (?:return|typeof|case|yield|await|else|in|of)\b )
    | (?P<identifier> [\w$]+ )
    | \.\.\. | .
    """,
    re.VERBOSE,
)
_REGEX_LITERAL = re.compile(r"/(?![/*])(?:\\.|\[(?:\\.|[^\]\\])*\]|[^/\\\[\n])+/[a-z]*")
# From a backtick, or the brace that closes a substitution, to the next substitution or the closing backtick.
_TEMPLATE_TEXT = re.compile(r"[`}](?:\\.|[^\\])*?(?:`|\$\{)", re.DOTALL)


class RewrittenScript(NamedTuple):
    source: str
    member_names: set[str]
    identifiers: set[str]


def rewrite_member_access(source: str) -> RewrittenScript:
    """Also strips comments. ESLint (tests/web/checks) rejects the syntax that `source` must not use."""
    output: list[str] = []
    member_names: set[str] = set()
    identifiers: set[str] = set()
    open_braces: list[str] = []  # "{" or "${"
    position, after_operand = 0, False
    while position < len(source):
        character = source[position]
        if character == "`" or (character == "}" and open_braces.pop() == "${"):
            token = _TEMPLATE_TEXT.match(source, position)
            assert token, f"Unterminated template literal at offset {position}"
            if not (after_operand := token[0].endswith("`")):
                open_braces.append("${")
        elif not after_operand and (token := _REGEX_LITERAL.match(source, position)):
            after_operand = True
        else:
            token = _TOKEN.match(source, position)
            assert token
            if token.lastgroup not in ("space", "comment"):
                after_operand = token.lastgroup in ("operand", "member", "identifier")
            if character == "{":
                open_braces.append("{")
            elif token.lastgroup == "identifier":
                identifiers.add(token[0])
        if token.lastgroup == "member":
            member_names.add(token["name"])
            output.append(f"{token['operator'].removeprefix('.')}[${token['name']}]")
        elif token.lastgroup == "comment":
            output.append(" ")
        else:
            output.append(f" restoreExec({token[0]})" if token.re is _REGEX_LITERAL else token[0])
        position = token.end()
    return RewrittenScript("".join(output), member_names, identifiers)
