from hypothesis import given
from hypothesis import strategies as st

from app.screens.snapshot import Element, Snapshot
from app.screens.snapshot_renderer import SnapshotRenderer

elements = st.builds(Element, st.integers(0, 9), st.just("button"), st.sampled_from(["A", 'B"\n']))
pages = st.lists(
    st.sampled_from(["0", "one", "two"]) | elements,
    max_size=12,
    unique_by=lambda line: getattr(line, "key", object()),
)


@given(pages, pages)
def test_diff_contains_every_new_line_and_is_empty_only_without_changes(before, after):
    renderer = SnapshotRenderer()
    renderer.render_initial(Snapshot("page", "Page", tuple(before)))
    output = renderer.render_changes(Snapshot("page", "Page", tuple(after)))
    renderer.mark_results_read()
    assert (output == "") == (before == after)
    for line in after:
        assert line in before or renderer.format_line(line) in output.splitlines()
        assert isinstance(line, str) or renderer.get_element(renderer.get_ref(line)) == line


def test_cached_screen_is_rendered_as_a_diff_until_a_full_render():
    renderer, dialog = SnapshotRenderer(cached_screen_count=2), Snapshot("dialog", "Dialog", ("Sure?",))
    renderer.render_initial(Snapshot("main", "Main", ("Toolbar", "old")))
    renderer.render_changes(dialog)
    output = renderer.render_changes(main := Snapshot("main", "Main", ("Toolbar", "new"))).splitlines()
    assert (output[0], output[-1]) == ("Main", "new") and "Toolbar" not in output
    renderer.render_initial(dialog)
    assert renderer.render_changes(main) == "Main\nToolbar\nnew"
