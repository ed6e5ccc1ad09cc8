import torch
from torch.testing import assert_close

from gsla4rec.model.rescoring.shelf import Shelf


def test_tables_come_back_as_they_were_last_put(tmp_path):
    tables = [torch.randn(rows, 3).half() for rows in (5, 1, 9000, 2)]
    with (tmp_path / "shelf").open("w+b") as file:
        shelf = Shelf(file)
        slots = [shelf.put(table) for table in tables[:3]]
        tables[1] = torch.randn(1, 3).bfloat16()
        slots[1] = shelf.put(tables[1], over=slots[1])
        slots.append(shelf.put(tables[3]))

        assert_close([shelf.get(slot) for slot in slots], tables, rtol=0, atol=0)
