import pytest

from gsla4rec.pipeline.prepare import prepare

LOG = """session,item,time
first,a,1700000000
first,b,1700000001
first,c,1700000002
single,a,1700000005
second,b,1700000010
second,rare,1700000011
second,,1700000011
second,c,1700000012
second,b,1700000013
second,a,1700000014
second,c,1700000099
last,a,1700000020
last,new,1700000021
last,b,1700000022
"""


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "clicks.csv").write_text(LOG)
    settings = {
        "source.max_rejected": 0.5,
        "clean.min_item_clicks": 2,
        "split": {"test": 0.25, "valid": 0},
        "neighbors": {"threshold": 0, "hops": 1},
    }
    return prepare(folder / "clicks.csv", out=folder / "out", settings=settings)
