"""The thumbnail of the screen on which a task stopped."""

from PySide6.QtGui import QImage

from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.images import ImageView, decode_image

THUMBNAIL_SIZE = 160


class StopScreenshot(ImageView):
    """Hidden while it has no task, or the task has no screenshot."""

    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(tr("The screen on which it stopped"))
        self._client = client
        self._task_id: str | None = None
        self.hide()

    def show_task(self, task_id: str | None) -> None:
        if task_id != self._task_id:
            self._task_id = task_id
            self._client.cancel_command(self)
            self.hide()
            if task_id:
                self._client.run_command(self, self._load_image(task_id), self._show_loaded, supersede=True)

    async def _load_image(self, task_id: str) -> QImage:
        jpeg = await self._client.runtime.history.get_final_screenshot(task_id)
        return await decode_image(jpeg or b"", 3 * THUMBNAIL_SIZE)

    def _show_loaded(self, image: QImage) -> None:
        self.show_thumbnail(image, THUMBNAIL_SIZE)
        self.setVisible(not image.isNull())
