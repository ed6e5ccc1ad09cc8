from pathlib import Path

import pytest

from gsla4rec import InputError
from gsla4rec.analysis.experiments.plan import read_plan
from gsla4rec.settings import Settings
from gsla4rec.settings.presets import preset_values

SWEEPS = Path(__file__).parents[3] / "sweeps"


@pytest.fixture
def plan(tmp_path):
    def read(text, sources=("clicks.csv",), settings=None, seeds=()):
        (tmp_path / "sweep.yaml").write_text(text)
        return read_plan(tmp_path / "sweep.yaml", sources, None, settings or {}, seeds)

    return read


def test_variants_cross_the_grid_and_the_seeds(plan):
    points = plan("""
        variants: {full: , bare: {model: {attention: false}}}
        grid: {train.l2: [0, 1e-3]}
        seeds: [4, 5]""").points

    assert [(p.name, p.settings.train.seed) for p in points] == [
        (f"{variant}, train.l2={l2}", seed)
        for variant in ("full", "bare")
        for l2 in (0.0, 0.001)
        for seed in (4, 5)
    ]
    assert [p.settings.model.attention for p in points] == [True] * 4 + [False] * 4


def test_the_command_overrides_the_file_but_not_what_it_varies(plan, caplog):
    text = """
        preset: paper
        settings: {train.epochs: 7}
        variants: {small: {model.dim: 8}, ours: {preset: null}}
        seeds: [1, 2]"""

    small, ours = plan(text, settings={"train.epochs": 2, "model.dim": 16}, seeds=[9]).points

    assert [(p.settings.train.epochs, p.settings.train.seed) for p in (small, ours)] == [(2, 9)] * 2
    assert (small.settings.model.dim, ours.settings.model.dim) == (8, 16)
    assert (small.settings.train.softmax, ours.settings.train.softmax) == ("full", "sampled")
    assert "varies model.dim" in caplog.text


def test_catalog_names_are_a_log_each_and_files_are_one(plan):
    assert [p.dataset for p in plan("{}", ["demo", "tmall"]).points] == ["demo", "tmall"]
    assert [p.dataset for p in plan("{}", [["demo", "tmall"]]).points] == ["demo", "tmall"]
    assert [p.sources for p in plan("{}", ["a.csv", "b.csv"]).points] == [("a.csv", "b.csv")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: [", "not valid YAML"),
        ("- 1", "holds `key: value` pairs"),
        ("gird: {}", "Did you mean 'grid'"),
        ("seeds: 3", "`seeds` must be a list"),
        ("seeds: [1, 1]", "twice: clicks.csv, base, seed 1"),
        ("seeds: [-1]", "train.seed must be"),
        ("grid: {model.dims: [8]}", "Did you mean 'model.dim'"),
        ("grid: {model.dim: 8}", "needs a list"),
        ("grid: {model.dim: [8, 0]}", "model.dim must be"),
        ("grid: {train.l2: [0.001, 1e-3]}", "twice"),
        ("grid: {train.seed: [1, 2]}", "under `seeds`"),
        ("variants: {a: 3}", "variant 'a'"),
        ("variants: {a: {preset: papers}}", "variant 'a': There is no preset"),
        ("{variants: {a: {model.dim: 4}}, grid: {model.dim: [8]}}", "in the grid too"),
        ("settings: {split.valid: 0}", "selects on validation"),
        ("select: test P@20", "no measure"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(plan, text, message):
    with pytest.raises(InputError, match=rf"sweep\.yaml.*{message}"):
        plan(text)


@pytest.mark.parametrize("file", sorted(SWEEPS.glob("*.yaml")), ids=lambda file: file.stem)
def test_each_shipped_sweep_includes_the_papers_own_model(file):
    by_dataset = {}
    for point in read_plan(file, (), None, {}, ()).points:
        by_dataset.setdefault(point.dataset, []).append(point.settings)

    assert by_dataset
    for dataset, settings in by_dataset.items():
        paper = Settings().override(preset_values("paper", dataset))
        assert (paper.model, paper.train, paper.neighbors) in [
            (one.model, one.train, one.neighbors) for one in settings
        ]
