"""Non-blocking system dialogs for choosing files and directories."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from app.ui.translation import tr

PathCallback = Callable[[Path], object]


def select_directory(parent: QWidget, title: str, on_selected: PathCallback) -> None:
    dialog = _create_dialog(
        parent, title, QFileDialog.FileMode.Directory, lambda paths: on_selected(paths[0])
    )
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.open()


def choose_file(parent: QWidget, title: str, on_selected: PathCallback, name_filter: str = "") -> None:
    _create_dialog(
        parent, title, QFileDialog.FileMode.ExistingFile, lambda paths: on_selected(paths[0]), name_filter
    ).open()


def choose_files(
    parent: QWidget, title: str, on_selected: Callable[[list[Path]], object], name_filter: str
) -> None:
    _create_dialog(parent, title, QFileDialog.FileMode.ExistingFiles, on_selected, name_filter).open()


def choose_new_path(
    parent: QWidget, title: str, on_selected: PathCallback, name: str, name_filter: str = ""
) -> None:
    dialog = _create_dialog(
        parent, title, QFileDialog.FileMode.AnyFile, lambda paths: on_selected(paths[0]), name_filter
    )
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(name).suffix)
    dialog.selectFile(name)
    dialog.open()


def _create_dialog(
    parent: QWidget,
    title: str,
    mode: QFileDialog.FileMode,
    on_selected: Callable[[list[Path]], object],
    name_filter: str = "",
) -> QFileDialog:
    dialog = QFileDialog(parent, title, str(Path.home()))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(mode)
    if name_filter:
        dialog.setNameFilters([name_filter, tr("All files (*)")])
    dialog.filesSelected.connect(lambda names: names and on_selected([Path(name) for name in names]))
    return dialog
