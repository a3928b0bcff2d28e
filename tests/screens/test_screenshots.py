import io

from PIL import Image, ImageChops, ImageDraw, ImageFont

from app.screens import screenshots
from app.screens.screen import Screenshot


def test_element_labels_cover_no_text_in_a_dense_table():
    image, boxes, texts = Image.new("RGB", (300, 120), "white"), {}, {}
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(11)
    for ref, text in enumerate(["7", "-0.5", "1234567890", "Tea"] * 3, 100):
        left, top = 20 + ref % 3 * 80, 20 + (ref - 100) // 3 * 17
        boxes[ref] = (left, top, left + 80, top + 17)
        text_position = (
            {"xy": (left + 76, top + 3), "anchor": "ra"} if ref % 2 else {"xy": (left + 4, top + 3)}
        )
        draw.text(text=text, fill="black", font=font, **text_position)
        texts[ref] = draw.textbbox(text=text, font=font, **text_position)
    screenshot = Screenshot(screenshots.encode_jpeg(image, 100), image.size)
    marked = Image.open(io.BytesIO(screenshots.draw_element_labels(screenshot, boxes, 1, named_refs=boxes)))
    change = ImageChops.difference(marked.convert("L"), image.convert("L"))
    assert all(change.crop(box).getextrema()[1] < 90 for box in texts.values())
    left, top, right, bottom = boxes[100]
    assert change.crop((left + 2, top + 2, right - 2, bottom - 2)).getextrema()[1] > 150, "it has no number"
