import torch
from torch.testing import assert_close

from gsla4rec.model.rescoring.spill import Spill


def test_tables_come_back_as_they_were_last_put(tmp_path):
    tables = [torch.randn(rows, 3).half() for rows in (5, 1, 9000, 2)]
    with (tmp_path / "spill").open("w+b") as file:
        spill = Spill(file)
        slots = [spill.put(table) for table in tables[:3]]
        tables[1] = torch.randn(1, 3).bfloat16()
        slots[1] = spill.put(tables[1], over=slots[1])
        slots.append(spill.put(tables[3]))

        assert_close([spill.get(slot) for slot in slots], tables, rtol=0, atol=0)
