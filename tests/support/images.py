"""Decodes the images in a model request."""

import base64
import io

from PIL import Image


def decode_last_image(driver):
    data = [image for message in driver.request.messages for image in message.get("images") or ()][-1]
    return Image.open(io.BytesIO(base64.b64decode(data)))
