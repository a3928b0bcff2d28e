"""Coordinate mapping for monitor layouts that the test display cannot reproduce."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from app.loop.tool import ToolError
from app.screens.desktop import capture
from app.screens.geometry import CoordinateTransform, Frame, get_centre

SCALES = st.sampled_from([1, 1.25, 1.5, 2])
MONITORS = [(0, 0, 1920, 1080), (-2560, -300, 0, 1140), (1920, 0, 3000, 1920)]
ORIGINS = st.sampled_from([monitor[:2] for monitor in MONITORS])


@given(SCALES, ORIGINS, st.integers(1, 500), st.integers(30, 300), st.integers(200, 900), st.booleans())
def test_control_bounds_map_to_screen_coordinates(scale, origin, x, y, width, from_the_window):
    left, top = origin[0] + x * scale, origin[1] + y * scale
    frame_bounds = (left - 1, top - 24, left + width * scale + 1, top + 300 * scale + 1)
    reported_origin = (0, 0) if from_the_window else (origin[0] + x, origin[1] + y)
    box = CoordinateTransform.from_window_bounds((*reported_origin, width, 300), frame_bounds).transform_box(
        reported_origin[0] + 150, reported_origin[1] + 250, 20, 20
    )
    assert math.dist(get_centre(box), (left + 160 * scale, top + 260 * scale)) < 2


@given(SCALES, ORIGINS, st.booleans(), st.integers(0, 799), st.integers(0, 599))
def test_screenshot_coordinates_map_to_screen_coordinates(scale, origin, thousandths, x, y):
    units = (1000, 1000) if thousandths else (800 * scale, 600 * scale)
    frame = Frame((*origin, origin[0] + 800, origin[1] + 600), units)
    answer = round(x * units[0] / 800), round(y * units[1] / 600)
    assert frame.to_screen_point(*answer) == (origin[0] + x, origin[1] + y)


def test_far_edge_stays_inside_and_beyond_it_is_refused():
    frame = Frame((-800, 0, 0, 600), (1000, 1000))
    assert frame.to_screen_point(1000, 1000) == (-1, 599)
    with pytest.raises(ToolError, match="x goes from 0 to 1000"):
        frame.to_screen_point(1001, 5)


def test_capture_is_clipped_to_the_monitors(monkeypatch):
    monkeypatch.setattr(capture, "list_monitors", lambda: MONITORS)
    assert capture.clip_to_monitors((-100, -400, 300, 200)) == (-100, -300, 300, 200)
    with pytest.raises(ToolError, match="not on any screen"):
        capture.clip_to_monitors((100, 1100, 500, 1500))


def test_own_window_is_blanked_on_a_retina_screen_left_of_the_first():
    image = capture.mask_regions(
        Image.new("RGB", (400, 200), "red"), (-200, 0, 0, 100), [(-50, 50, 500, 500)]
    )
    assert [image.getpixel(point) for point in ((298, 150), (302, 102))] == [(255, 0, 0), (128, 128, 128)]
