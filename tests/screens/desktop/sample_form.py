"""A Qt program. It prints each button click and menu action."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QFormLayout,
    QLineEdit,
    QMainWindow,
    QPushButton,
    QWidget,
)

application = QApplication([])
window = QMainWindow(windowTitle="Sample form")
window.setCentralWidget(QWidget())
form = QFormLayout(window.centralWidget())
name, password, size = QLineEdit("old"), QLineEdit(echoMode=QLineEdit.EchoMode.Password), QComboBox()
size.addItems(["Small", "Medium", "Large"])
for label, field in (("Name", name), ("PIN", password), ("Size", size)):
    field.setAccessibleName(label)
    form.addRow(field)
for text in ("Keep", "Delete all"):
    form.addRow(button := QPushButton(text))
    button.clicked.connect(lambda _, text=text: print(text, name.text(), password.text(), size.currentText()))
window.menuBar().addMenu("Tea").addAction("Brew", lambda: print("Brew"))
window.setGeometry(300, 200, 300, 200)
window.show()
QTimer.singleShot(0, lambda: print("ready"))
application.exec()
