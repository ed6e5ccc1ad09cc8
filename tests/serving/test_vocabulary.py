import numpy as np
import pyarrow as pa
import pytest

from gsla4rec.serving import vocabulary


@pytest.mark.parametrize("most_in_dictionary", [0, 10])
def test_raw_ids_stay_text_in_a_large_catalogue_as_in_a_small(monkeypatch, most_in_dictionary):
    monkeypatch.setattr(vocabulary, "MOST_IN_DICTIONARY", most_in_dictionary)
    known = vocabulary.Vocabulary(pa.chunked_array([["7", "007"], ["é"]]))

    assert known.encode_texts(["é", "07", "007", "\udcff", "é", ""]).tolist() == [3, 0, 2, 0, 3, 0]
    assert known.encode_texts([]).tolist() == []
    assert known.encode(pa.array(["0", "7", "7"])).tolist() == [0, 1, 1]
    assert known.decode_texts(np.array([3, 2])) == ["é", "007"]
