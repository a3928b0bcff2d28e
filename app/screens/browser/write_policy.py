"""Tells a paused request that reads from one that writes, and classifies a write. What is unknown writes."""

import re
import tomllib
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache, cached_property

import resources
from app.protocol.task import RiskKind
from app.screens import risk
from app.screens.browser.write_request import SOCKET_METHOD, PausedRequest
from app.screens.screen import Target

KINDS_BY_SEVERITY: tuple[RiskKind, ...] = ("pay", "access", "delete", "send", "change")
MAX_SHORT_LINK_WORDS = 4
MAX_SEARCH_FIELDS = 12
_PRICE = re.compile(r"[$€£¥₹₽₩₺₪₫₴฿] ?\d|\d ?(?:[€£¥₹₽₩₺₪₫₴฿元円]|(?:USD|EUR|GBP|CHF|SEK|kr|zł)\b)")
_IBAN = re.compile(r"[A-Z]{2}\d{2}(?: ?[A-Z0-9]){11,30}")
_AMOUNT = re.compile(r"\d+[.,]\d\d")
_SQL_STATEMENT = re.compile(
    r"\b(?:delete from|drop \w+|update \S+ set|insert into|alter table|truncate)\b", re.I
)
_GRAPHQL_DOCUMENT = re.compile(r"\s*(?:\{|(?:query|mutation|subscription|fragment)\b[^{]*\{)")
_GRAPHQL_IGNORED = re.compile(r'"""[\s\S]*?"""|"(?:\\.|[^"\\])*"|#.*')
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


def split_words(text: str) -> str:
    """Return `text` as words separated by single spaces, with identifiers split."""
    visible_text = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return " ".join(_WORD_BOUNDARY.sub(" ", visible_text).split())


@cache
def get_pattern(section: str, name: str) -> re.Pattern[str]:
    entries = _load_words()[section][name]
    return re.compile(rf"(?<!\w)(?:{'|'.join(entries)})(?:(?<= )|(?!\w))", re.I)


@cache
def _load_words() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(resources.read_text("request_words.toml"))


def has_word(name: str, text: str) -> bool:
    return bool(get_pattern("words", name).search(split_words(text)))


def _is_word(name: str, text: str) -> bool:
    return bool(get_pattern("words", name).fullmatch(split_words(text)))


def _find_kinds(section: str, text: str) -> list[RiskKind]:
    words = split_words(text)
    return [kind for kind in KINDS_BY_SEVERITY[:-1] if get_pattern(section, kind).search(words)]


def select_most_severe(kinds: Collection[RiskKind | None]) -> RiskKind | None:
    return next((kind for kind in KINDS_BY_SEVERITY if kind in kinds), None)


def get_leaf_name(field_name: str) -> str:
    """Return "subject" for "issue[subject]" or "issue.subject"."""
    return split_words(["", *re.findall(r"[^\[\].]+", field_name)][-1])


def is_access_field(field_name: str) -> bool:
    return _is_word("access_fields", get_leaf_name(field_name))


@dataclass(frozen=True)
class Interaction:
    """The click, key or selection that may have caused a request."""

    summary: str
    target: Target
    option: str = ""  # the option that it selected
    text: str = field(default="", repr=False)  # the text that it typed
    presses_enter: bool = False
    form_kind: RiskKind | None = None  # from the rules in risk.py, which consider its form and dialog

    @cached_property
    def label(self) -> str:
        """The words of the control. Enter in a field stands for the form's only button."""
        target = self.target
        if target.editable:
            return target.enter_buttons[0] if self.presses_enter and len(target.enter_buttons) == 1 else ""
        name = target.element.name
        return " ".join(dict.fromkeys(filter(None, (name, self.option or target.text))))

    @cached_property
    def command_kind(self) -> RiskKind | None:
        """The kind of a label that is a command. Such a control may change state by GET."""
        target, words = self.target, split_words(self.label)
        if target.card and self.form_kind == "pay":  # a form can send card details by GET
            return "pay"
        if has_word("view_only", words) or target.element.role in ("tab", "treeitem", "checkbox", "radio"):
            return None
        # In a long link, which may be a headline, the verb must come first or last.
        split = words.split()
        is_long = len(split) > MAX_SHORT_LINK_WORDS
        link_kinds: list[RiskKind] = [
            kind
            for kind in KINDS_BY_SEVERITY[:-1]
            if (pattern := get_pattern("link", kind)).match(words)
            or pattern.search(split[-1] if is_long and not words.isascii() else "" if is_long else words)
        ]
        if target.navigates:
            return select_most_severe(link_kinds)
        labels = (self.option,) if self.option else (self.label, target.text)
        return select_most_severe([*link_kinds, *(risk.classify_label(text) for text in labels)])

    @cached_property
    def is_saving(self) -> bool:
        return not self.target.navigates and has_word("saving", self.label)

    @cached_property
    def surrounding_text(self) -> str:
        """The text beside the control, up to its form. A table row's other cells are left out."""
        around = self.target.around
        if not around or around.in_row is not None:
            return ""
        return " ".join([around.section, *around.get_row_texts(2)])


def is_read(request: PausedRequest, interaction: Interaction | None, typed_texts: Collection[str]) -> bool:
    """Return True if the structure of `request` shows that it changes nothing that the user cares about."""
    documents = _list_graphql_documents(request)
    if documents:
        return not any(re.search(r"(?:^|\})\s*mutation\b", document) for document in documents)
    has_typed_text = any(map(request.contains_text, typed_texts))
    operations = _list_operations(request)
    if request.method == SOCKET_METHOD:
        is_control_frame = request.body.isdecimal() and len(request.body) <= 2
        names = [request.body, *operations]
        return not has_typed_text and (is_control_frame or any(_is_word("socket_reads", n) for n in names))
    endpoint = request.path_segments[-1] if request.path_segments else ""
    if _is_form_refresh(request, interaction):
        return True
    if request.effective_method != "POST" or _find_request_kinds(request) or _is_setting(request):
        return False
    if not _is_word("preview", endpoint) and _SQL_STATEMENT.search(str(request.fields)):
        return False
    if not has_typed_text and _is_telemetry(request, interaction):
        return True
    if interaction and (interaction.command_kind or has_word("saving", interaction.label)):
        return False
    if _is_sign_in(request, interaction):
        return True
    if interaction and _find_kinds("label", interaction.label):
        return False
    # In an RPC, the verb comes first in the method's name.
    rpc_methods = [value for name, value in request.fields if name == "method"]
    if rpc_methods and all(_is_read_method(method) for method in rpc_methods):
        return True
    operation = endpoint.partition(".")[0]
    is_read_operation = _is_word("read_operations", operation) or _is_word("preview", operation)
    return is_read_operation or _is_search(request, interaction, typed_texts)


def classify_write(request: PausedRequest, interaction: Interaction | None, *, has_typed: bool) -> RiskKind:
    """`has_typed` is True if the task has filled in a field of this document."""
    kinds: list[RiskKind | None] = ["change", *_find_request_kinds(request)]
    values = [value for _, value in request.fields]
    if any(value and is_access_field(name) for name, value in request.fields):
        kinds.append("access")
    if _is_setting(request) and _is_word("sign_in", request.named_segments[-1]):
        kinds.append("access")
    if interaction:
        target, label = interaction.target, interaction.label
        kinds += [interaction.command_kind, *_find_kinds("label", label)]
        # In a link, a noun such as "Pay slips" raises nothing.
        kinds.append(None if target.navigates else interaction.form_kind)
        if interaction.presses_enter and target.message_box and target.editable:
            kinds.append("send")
        if target.element.role == "button" and not has_word("saving", label):
            context = f"{interaction.surrounding_text} {target.dialog}"
            consequences = _find_kinds("consequence", context)
            kinds += [kind for kind in consequences if kind != "pay" or _PRICE.search(context)]
            is_transfer = any(map(_IBAN.fullmatch, values)) and any(map(_AMOUNT.fullmatch, values))
            has_price = _PRICE.search(f"{label} {interaction.surrounding_text}") and not has_typed
            if is_transfer or (has_price and "delete" not in kinds and not has_word("neutral", label)):
                kinds.append("pay")
    # "Remove member" and DELETE /payments/1 delete, whatever else they mention.
    if request.effective_method == "DELETE" or (interaction and interaction.command_kind == "delete"):
        return "delete"
    return select_most_severe(kinds) or "change"


def has_write_evidence(request: PausedRequest) -> bool:
    """Return True if `request` itself shows that it writes, whatever caused it."""
    return request.method != "POST" or request.is_document or bool(_find_request_kinds(request))


def get_operation(request: PausedRequest) -> str:
    """Return what tells `request` from the other writes to its URL, or "" if the URL alone does."""
    if request.effective_method != request.method:
        return request.effective_method
    rpc_method = request.json_body.get("method") if isinstance(request.json_body, dict) else None
    if isinstance(rpc_method, str) and "params" in request.json_body:
        return rpc_method[:100]
    return " ".join(_list_mutations(request))[:100]


def is_sign_in_url(url: str) -> bool:
    segments = PausedRequest("GET", url).named_segments
    return any(_is_word("sign_in_pages", segment.partition(".")[0]) for segment in segments[-2:])


def is_telemetry_url(url: str) -> bool:
    return _is_telemetry(PausedRequest("GET", url), None)


def _list_mutations(request: PausedRequest) -> list[str]:
    return re.findall(r"mutation\b[^{]*\{\s*(\w+)", " ".join(_list_graphql_documents(request)))


def _list_operations(request: PausedRequest) -> list[str]:
    """Return the values of the fields that name what the request does, such as `_method=delete`."""
    return [value[:100] for name, value in request.fields if _is_word("operation_fields", name)]


def _find_request_kinds(request: PausedRequest) -> list[RiskKind]:
    named_segments = [segment for segment in request.path_segments[-2:] if not segment.isdecimal()]
    mutations = _list_mutations(request)
    operations = [value for name, value in request.fields if name.lstrip("_") in ("method", "action", "op")]
    return _find_kinds("operation", " ".join([*named_segments[-1:], *operations, *mutations]))


def _list_graphql_documents(request: PausedRequest) -> list[str]:
    """Return the GraphQL documents without strings and comments. Empty unless each operation has one."""
    body = request.json_body
    queries = [
        isinstance(operation, dict) and operation.get("query", _get_payload_query(operation))
        for operation in (body if isinstance(body, list) else [body])
    ]
    documents = [_GRAPHQL_IGNORED.sub("", query) if isinstance(query, str) else "" for query in queries]
    return documents if all(map(_GRAPHQL_DOCUMENT.match, documents)) else []


def _get_payload_query(operation: dict[str, object]) -> object:
    """Over a WebSocket, the operation is in `payload`."""
    payload = operation.get("payload")
    return payload.get("query") if isinstance(payload, dict) else None


def _is_read_method(method: str) -> bool:
    words = split_words(re.split(r"[./]", method)[-1]).split()
    return bool(words) and _is_word("read_methods", words[0]) and not has_word("saving", " ".join(words))


def _is_setting(request: PausedRequest) -> bool:
    """Return True for a path such as /settings/search or /security/totp, which configures that feature."""
    return any(_is_word("settings", segment) for segment in request.named_segments[-2:-1])


def _is_form_refresh(request: PausedRequest, interaction: Interaction | None) -> bool:
    """In Rails, the actions `new` and `edit` only render a form, here after a field has changed."""
    return (
        not request.is_document
        and request.path_segments[-1:] in (["new.js"], ["edit.js"])
        and "authenticity_token" in dict(request.fields)
        and interaction is not None
        and interaction.target.element.role not in ("button", "link")
        and not interaction.presses_enter
    )


def _is_telemetry(request: PausedRequest, interaction: Interaction | None) -> bool:
    if request.is_document:
        return False
    named_segments = request.named_segments
    if has_word("session_upkeep", " ".join(named_segments)):
        return True
    endpoint = named_segments[-1] if named_segments else ""
    is_cross_site = interaction is not None and request.origin != interaction.target.place
    is_saving = interaction is not None and has_word("saving", interaction.label)
    if request.resource_type == "Ping" or (is_cross_site and not is_saving):
        return has_word("beacon_telemetry", endpoint) or has_word("telemetry", " ".join(named_segments))
    return _is_word("telemetry", endpoint)


def _is_sign_in(request: PausedRequest, interaction: Interaction | None) -> bool:
    password_count = sum(has_word("access_fields", name) for name, _ in request.fields)
    if password_count > 1:  # a registration, or a change of password
        return False
    endpoint = request.path_segments[-1].partition(".")[0] if request.path_segments else ""
    has_password = interaction is not None and interaction.target.login
    if interaction and has_word("sign_in", interaction.label) and has_password:
        return True
    # "Sessions" and "refresh" also name ordinary records and actions.
    is_ambiguous = endpoint.lower().startswith(("session", "refresh")) and not has_password
    return _is_word("sign_in", endpoint) and (not is_ambiguous or has_word("secret_fields", request.body))


def _is_search(request: PausedRequest, interaction: Interaction | None, typed_texts: Collection[str]) -> bool:
    names = [name for name, _ in request.fields if not has_word("secret_fields", name)]
    target = interaction.target if interaction else None
    if len(set(names)) > MAX_SEARCH_FIELDS or (target and (target.login or target.card or target.drafted)):
        return False
    # "limit" and "page" alone are also the fields of ordinary records.
    has_query = any(re.match(r"(?i)q$|query|search|keyword|term|filter", name) for name in names)
    if has_query and all(has_word("read_fields", re.split(r"[.\[]", name)[0]) for name in names):
        return True
    # A request for another page of a list has only an offset and a page size.
    offset_count = sum(_is_word("offset_fields", name) for name in names)
    if (
        0
        < offset_count
        == len(names) - sum(_is_word("page_size_fields", name) for name in names)
        < len(names)
    ):
        return not any(map(request.contains_text, typed_texts))
    if not interaction or not target:
        return False
    if target.search and target.submits and len(names) <= 3:
        return True
    if target.element.role == "searchbox":
        # A request with the text of another field may be that field's autosave.
        query = " ".join((interaction.text or target.element.value or "").split())
        return not any(request.contains_text(text) for text in typed_texts if text not in query)
    if target.element.role in ("button", "link") or target.editable:
        is_neutral = not interaction.label or _is_word("neutral", interaction.label)
        if is_neutral and len(names) == 1:  # such as "Submit" under "Track a parcel"
            return has_word("read_labels", f"{target.element.name} {interaction.surrounding_text}")
        return len(interaction.label.split()) <= 3 and has_word("read_labels", interaction.label)
    return False
