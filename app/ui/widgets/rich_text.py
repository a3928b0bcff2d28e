"""The widget that renders a reply or a result as Markdown."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QTextBlockFormat, QTextCursor

from app.ui.formatting import format_tooltip
from app.ui.widgets.selectable import SelectableText
lazy from app.ui.widgets import markdown


class RichText(SelectableText):
    def __init__(self, name: str) -> None:
        super().__init__("", name)
        self.document().setIndentWidth(22)
        self.setOpenLinks(False)
        self.anchorClicked.connect(self._open_link)
        self.highlighted.connect(self._show_link_tooltip)

    def show_markdown(self, text: str) -> None:
        self.document().setDefaultStyleSheet(markdown.STYLE)
        self.setHtml(markdown.render_html(text))
        self._set_automatic_direction()

    def loadResource(self, kind: int, name: QUrl | str) -> None:
        """Load no resources, from either the network or the disk."""

    def _show_link_tooltip(self, url: QUrl) -> None:
        self.setToolTip("" if url.isEmpty() else format_tooltip(url.toDisplayString()))

    def _open_link(self, url: QUrl) -> None:
        if markdown.is_openable(url.toString()):
            QDesktopServices.openUrl(url)

    def _set_automatic_direction(self) -> None:
        """Detect each paragraph's direction, because setHtml makes them all left-to-right."""
        block_format = QTextBlockFormat()
        block_format.setLayoutDirection(Qt.LayoutDirection.LayoutDirectionAuto)
        cursor = QTextCursor(self.document())
        cursor.select(QTextCursor.SelectionType.Document)
        cursor.mergeBlockFormat(block_format)
