import pytest

from gsla4rec import InputError
from gsla4rec.analysis.reporting.charts import plot_dots
from gsla4rec.analysis.reporting.page import Card, Page, Section, legible


def test_a_page_replaces_an_earlier_page_and_no_other_file(tmp_path):
    Page("first", []).write(tmp_path / "page.html")
    assert "<h1>second</h1>" in Page("second", []).write(tmp_path / "page.html").read_text()

    (tmp_path / "mine.html").write_text("<!DOCTYPE html>\nmine")
    (tmp_path / "link.html").symlink_to("nowhere")
    for name in ("mine.html", "link.html", "."):
        with pytest.raises(InputError, match="is not an earlier report"):
            Page("third", []).write(tmp_path / name)
    assert (tmp_path / "mine.html").read_text().endswith("mine")


def test_a_failed_write_leaves_the_earlier_page(tmp_path):
    path = Page("first", []).write(tmp_path / "page.html")
    with pytest.raises(AttributeError):
        Page("second", [Section("", [Card("no chart", None)])]).write(path)
    assert list(tmp_path.iterdir()) == [path]
    assert "<h1>first</h1>" in path.read_text()


def test_an_interval_becomes_distances_from_its_value():
    rows = [{"label": "a", "x": 5, "interval": [4, 8]}, {"label": "b", "x": 7, "interval": [7, 9]}]
    [dots] = plot_dots(rows, "x", "label").data
    assert ([*dots.error_x.arrayminus], [*dots.error_x.array]) == ([1, 0], [3, 2])


@pytest.mark.parametrize(
    ("raw", "shown"), [("abcdef", "abcdef"), ("abcdefg", "abc…fg"), ("\u202e", "\\u202e")]
)
def test_an_id_is_shown_short_and_without_control_characters(raw, shown):
    assert legible(raw, 6) == shown
