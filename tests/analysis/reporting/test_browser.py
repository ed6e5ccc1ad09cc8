"""Opens a page in Chromium, which can resolve no host, and reads what it drew."""

import os
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import permutations

import plotly.express as px
import pyarrow as pa
import pytest

import gsla4rec
from gsla4rec.analysis.reporting.charts import plot, plot_dots
from gsla4rec.analysis.reporting.measures import measure
from gsla4rec.analysis.reporting.page import Card, Finding, Page, Section
from gsla4rec.analysis.reporting.sections import data_section, model_section, neighbors_section

CHROMIUM = shutil.which("chromium")
IDS = ["<script>", "</script>", "$x$ %{x}", "<b>b</b>", "&lt;", "007"]
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--enable-logging=stderr",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


class Drawn(HTMLParser):
    """For each card by title, the classes of its elements and the texts that it shows."""

    def __init__(self, dom):
        super().__init__()
        self.tag, self.card = None, "heading"
        self.classes, self.texts = {self.card: set()}, {self.card: set()}
        self.feed(dom)

    def handle_starttag(self, tag, attributes):
        self.tag = tag
        self.classes[self.card].update(dict(attributes).get("class", "").split())

    def handle_data(self, text):
        if self.tag == "h3" and text.strip():
            self.card = text
            self.classes[text], self.texts[text] = set(), set()
        elif self.tag not in ("script", "style"):
            self.texts[self.card].add(text)


@pytest.fixture(scope="module")
def page(demo_run, demo_report, tmp_path_factory):
    """Every section and every kind of chart, since a browser is slow to start."""
    clicks = [
        {"session": f"<i>{number}", "item": item, "time": 1_700_000_000 + 60 * number + at}
        for number, items in enumerate(list(permutations(IDS))[::12])
        for at, item in enumerate(items)
    ]
    data = gsla4rec.prepare(pa.Table.from_pylist(clicks), out=tmp_path_factory.mktemp("odd"))
    measures = measure(data, threads=1)
    rows = [
        {"name": name, "id": one, "value": value, "interval": [-1, 9]}
        for name in IDS[:2]
        for value, one in enumerate(IDS)
    ]
    blocks = [
        Card("line_chart", plot(px.line, rows, "id", "value", color="name")),
        Card("bar_chart", plot(px.bar, rows, "id", "value", color="name")),
        Card("dot_chart", plot_dots(rows, "value", "id", color="name")),
    ]
    sections = [
        model_section(demo_run.record["training"], demo_report),
        data_section(measures),
        neighbors_section(measures),
        Section("Blocks", [*blocks, Card("table", [dict(zip(IDS[:3], IDS[3:], strict=True))])]),
    ]
    return Page(IDS[0], sections, subtitle=IDS[1], findings=[Finding(IDS[3])])


@pytest.fixture(scope="module")
def browser(page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    address = page.write(folder / "page.html").as_uri()
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder}/profile", "--dump-dom", address]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=180)


@pytest.fixture(scope="module")
def drawn(browser):
    return Drawn(browser.stdout)


def test_no_script_fails_and_nothing_is_fetched(browser):
    assert "CONSOLE" not in browser.stderr  # the page's policy would log any request there


def test_every_chart_is_drawn(page, drawn):
    cards = [card for section in page.sections for card in section.cards]
    charts = [card.title for card in cards if not isinstance(card.body, list)]
    assert len(charts) == 16
    assert [title for title in charts if not drawn.classes[title] & {"point", "js-line"}] == []


@pytest.mark.parametrize(
    "card", ["Its neighbour graph", "line_chart", "bar_chart", "dot_chart", "table"]
)
def test_ids_stay_text(drawn, card):
    assert drawn.texts[card] >= set(IDS)


def test_headings_and_raw_session_ids_stay_text(drawn):
    assert drawn.texts["heading"] >= {IDS[0], IDS[1], IDS[3]}
    assert any(text.startswith("<i>") for text in drawn.texts["One sample and its neighbours"])
