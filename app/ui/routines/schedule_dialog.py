"""The dialog that adds a schedule for a routine or for a plain task."""

from enum import IntEnum

from PySide6.QtCore import QLocale, QTime, QTimer
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSpinBox, QTimeEdit, QWidget

from app.automation.schedules.recurrence import DAY_NAMES, MAX_INTERVAL_MINUTES
from app.protocol.automation import Schedule, ScheduleRequest, TaskScheduleRequest
from app.protocol.errors import InvalidInputError
from app.routines.repository import StoredRoutine
from app.ui.formatting import CHANNEL_TEXTS, format_timestamp
from app.ui.routines.parameter_form import ParameterForm
from app.ui.routines.run_tab import needs_approval
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import select_directory
from app.ui.widgets.form import SubmitDialog, add_form_row, create_row_layout, set_tab_order
from app.ui.widgets.labels import PlainTextLabel

DEBOUNCE_MS = 150


class _Kind(IntEnum):
    DAILY, WEEKLY, INTERVAL, CRON, WATCH = range(5)


def format_run_times(schedule: Schedule) -> str:
    return ", ".join(map(format_timestamp, schedule.next_runs))


class ScheduleDialog(SubmitDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget, stored_routine: StoredRoutine | None) -> None:
        """With no `stored_routine`, it schedules a plain task."""
        super().__init__(
            client, parent.window(), tr("Add a schedule"), _build_description(stored_routine), tr("Add")
        )
        self._runtime_client = client
        self._name = stored_routine.name if stored_routine else None
        parameters = stored_routine.require_routine().parameters if stored_routine else {}
        self.task = QLineEdit(maxLength=2**30)
        self.channel = QComboBox()
        for channel in client.state.capabilities:
            self.channel.addItem(CHANNEL_TEXTS[channel], channel)
        self.kind = QComboBox()
        self.kind.addItems(
            [
                tr("Daily"),
                tr("Weekly"),
                tr("Every few minutes"),
                tr("By a cron expression"),
                tr("For each new file"),
            ]
        )
        self.time = QTimeEdit(QTime(9, 0))
        self.time.setDisplayFormat(QLocale().timeFormat(QLocale.FormatType.ShortFormat).replace(":ss", ""))
        self.days = [QCheckBox(QLocale().dayName(day, QLocale.FormatType.ShortFormat)) for day in range(1, 8)]
        self.days[0].setChecked(True)
        week = QWidget()
        week.setLayout(boxes := create_row_layout(*self.days))
        boxes.setContentsMargins(0, 0, 0, 0)
        self.minutes = QSpinBox(minimum=1, maximum=MAX_INTERVAL_MINUTES, value=15)
        self.cron = QLineEdit("0 9 1 * *")
        self.directory = QLineEdit(placeholderText=tr("It may end in a pattern, such as /*.pdf"))
        choose_button = create_button(tr("Choose…"), self._choose_directory)
        self.file_parameter = QComboBox()
        self.file_parameter.addItem(tr("Automatic"))
        for name in parameters:
            self.file_parameter.addItem(name, name)
        task_kinds, watch_kinds = [] if stored_routine else list(_Kind), [_Kind.WATCH]
        rows: list[tuple[str, QWidget, list[_Kind]]] = [
            (tr("Task"), self.task, task_kinds),
            (tr("With"), self.channel, task_kinds),
            (tr("Repeat"), self.kind, list(_Kind)),
            (tr("On"), week, [_Kind.WEEKLY]),
            (tr("At"), self.time, [_Kind.DAILY, _Kind.WEEKLY]),
            (tr("Minutes between runs"), self.minutes, [_Kind.INTERVAL]),
            (tr("Expression"), self.cron, [_Kind.CRON]),
            (tr("Folder"), self.directory, watch_kinds),
            (tr("The file’s path goes into"), self.file_parameter, watch_kinds if stored_routine else []),
        ]
        for label, field, _ in rows:
            add_form_row(self.fields, label, field, *[choose_button] * (field is self.directory))
        self._kinds_by_row = [kinds for _, _, kinds in rows]
        self.preview_label = PlainTextLabel(muted=True)
        self.parameter_form = ParameterForm(parameters)
        self.only_changes = QCheckBox(tr("Notify me only when the answer has changed"))
        self.heal = QCheckBox(tr("Let a model take over if a step no longer fits"))
        self.heal.setChecked(True)
        options = (self.parameter_form, self.only_changes, self.heal)
        for index, widget in enumerate((self.preview_label, *options), 2):
            self.column.insertWidget(index, widget)
        self.heal.setVisible(bool(stored_routine))
        self._preview_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._preview_timer.timeout.connect(self._load_preview)
        for signal in (
            self.kind.currentIndexChanged,
            self.time.timeChanged,
            self.minutes.valueChanged,
            self.cron.textChanged,
            self.task.textChanged,
            *(box.toggled for box in self.days),
            *(field.textChanged for field in self.parameter_form.fields.values()),
        ):
            signal.connect(lambda _: self._preview_timer.start())
        self.kind.currentIndexChanged.connect(self._show_kind)
        self._show_kind(_Kind.DAILY)
        (self.kind if stored_routine else self.task).setFocus()
        fields = [field for _, field, _ in rows]
        set_tab_order(*fields[:-1], choose_button, fields[-1], *options, self.ok_button, self.cancel_button)
        self.setMinimumWidth(540)
        self._preview_timer.start()

        async def add_schedule() -> None:
            await client.runtime.schedules.add_schedule(self._name, self._build_request())

        self.open_with_command(add_schedule)

    def _show_kind(self, kind: int) -> None:
        for index, visible_kinds in enumerate(self._kinds_by_row):
            self.fields.setRowVisible(index, kind in visible_kinds)
        self.adjustSize()

    def _choose_directory(self) -> None:
        select_directory(
            self, tr("Choose the folder to watch"), lambda path: self.directory.setText(str(path))
        )

    def _load_preview(self) -> None:
        """An incomplete form has no preview. Its error is reported when it is submitted."""

        async def format_preview() -> str:
            schedules = self._runtime_client.runtime.schedules
            times = format_run_times(await schedules.preview_schedule(self._name, self._build_request()))
            return times and tr("Next: {when}").format(when=times)

        label = self.preview_label
        self._runtime_client.run_command(
            label, format_preview(), label.setText, lambda _: label.setText(""), supersede=True
        )

    def _build_request(self) -> ScheduleRequest | TaskScheduleRequest:
        when, only_changes = self._format_when(), self.only_changes.isChecked()
        if not self._name:
            return TaskScheduleRequest(
                when=when,
                task=self.task.text(),
                channels=[self.channel.currentData()],
                only_changes=only_changes,
            )
        return ScheduleRequest(
            when=when,
            params=self.parameter_form.get_changed_values(),
            only_changes=only_changes,
            heal=self.heal.isChecked(),
            file_parameter=self.file_parameter.currentData()
            if self.kind.currentIndex() == _Kind.WATCH
            else None,
        )

    def _format_when(self) -> str:
        kind, time_text = _Kind(self.kind.currentIndex()), self.time.time().toString("HH:mm")
        days = ",".join(name for name, box in zip(DAY_NAMES, self.days, strict=True) if box.isChecked())
        if kind is _Kind.WEEKLY and not days:
            raise InvalidInputError(tr("Choose at least one day."))
        if kind is _Kind.WATCH and not self.directory.text().strip():
            raise InvalidInputError(tr("Choose the folder to watch"))
        return {
            _Kind.DAILY: f"daily {time_text}",
            _Kind.WEEKLY: f"weekly {days} {time_text}",
            _Kind.INTERVAL: f"every {self.minutes.value()} minutes",
            _Kind.CRON: f"cron {self.cron.text()}",
            _Kind.WATCH: f"watch {self.directory.text()}",
        }[kind]


def _build_description(stored_routine: StoredRoutine | None) -> str:
    sentences = [tr("It runs by itself while Deskhand runs.")]
    if not stored_routine:
        return " ".join([*sentences, tr("A model does the task, until you keep a run as a routine.")])
    if "computer_use" in stored_routine.require_routine().channels:
        sentences.append(tr("It counts down before it takes the mouse and keyboard."))
    if needs_approval(stored_routine):
        sentences.append(tr("A step that asks first will wait for you, unless you approve it in advance."))
    return " ".join(sentences)
