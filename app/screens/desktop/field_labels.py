"""Names the fields that a program leaves unnamed, from label relations and from geometry."""

from collections.abc import Sequence
from dataclasses import replace

from app.screens.desktop.node_builder import PASSWORD_PATTERN
from app.screens.desktop.tree import AccessibilityNode, AccessibilityTree, NativeQueries
from app.screens.geometry import contains_point, get_area, get_centre

MAX_LABEL_CHARS = 60  # a longer text is a message, unless a relation or a colon marks it as a label
MAX_HORIZONTAL_GAP = 250  # pixels; a grid aligns its fields after its longest label
MAX_VERTICAL_GAP = 20
ALIGNMENT_TOLERANCE = 16
_FIELD_ROLES = ("textbox", "combobox", "spinbutton", "slider")


def label_fields(tree: AccessibilityTree, native_queries: NativeQueries | None) -> None:
    """Give each unnamed field of `tree` the name of its label, if it has one."""
    indices = [
        index
        for index, node in enumerate(tree.nodes)
        if node.role in _FIELD_ROLES and not node.name and "readonly" not in node.states
    ]
    labels = [node for node in tree.nodes if node.role == "text" and not node.is_in_status_bar]
    related_boxes = None
    for index in indices:
        field, name = tree.nodes[index], ""
        is_document_body = field.multiline and not tree.is_dialog
        if native_queries and not field.is_in_toolbar:
            name = native_queries.get_label(field.address)
            if not name and not is_document_body:
                # A label may name a container of the field, such as the box of a combo box.
                if related_boxes is None:
                    related_boxes = [
                        (box, label) for label in labels for box in native_queries.list_labelled_boxes(label)
                    ]
                name = next(
                    (
                        label.name
                        for box, label in related_boxes
                        if contains_point(box, get_centre(field.box))
                        and get_area(box) < 2 * get_area(field.box)
                    ),
                    "",
                )
        if not name:
            candidates = [label for label in labels if _may_label(label, field, is_document_body)]
            name = _find_adjacent_label(field, candidates, tree.nodes)
        if name := name or ("" if is_document_body else tree.group_names.get(field.key, "")):
            tree.nodes[index] = _rename_field(field, name)


def _may_label(label: AccessibilityNode, field: AccessibilityNode, is_document_body: bool) -> bool:
    if (label.is_in_popup, label.is_in_toolbar) != (field.is_in_popup, field.is_in_toolbar):
        return False
    has_colon = label.name.endswith((":", "\uff1a"))
    return has_colon or (not is_document_body and len(label.name) <= MAX_LABEL_CHARS)


def _find_adjacent_label(
    field: AccessibilityNode, labels: Sequence[AccessibilityNode], nodes: Sequence[AccessibilityNode]
) -> str:
    """Return the label directly to the left of `field`, else the one directly above it, else ""."""
    left, top, _, bottom = field.box
    preceding_nodes = [
        node
        for node in nodes
        if top <= get_centre(node.box)[1] <= bottom and 0 <= left + 2 - node.box[2] <= MAX_HORIZONTAL_GAP
    ]
    if (nearest := max(preceding_nodes, key=lambda node: node.box[2], default=None)) and nearest in labels:
        return nearest.name
    return next(
        (
            label.name
            for label in reversed(labels)
            if abs(label.box[0] - left) <= ALIGNMENT_TOLERANCE
            and -2 <= top - label.box[3] <= MAX_VERTICAL_GAP
        ),
        "",
    )


def _rename_field(field: AccessibilityNode, name: str) -> AccessibilityNode:
    if field.role == "textbox" and not field.is_password and PASSWORD_PATTERN.search(name):
        return replace(field, name=name, value="", is_password=True, states=(*field.states, "password"))
    return replace(field, name=name)
