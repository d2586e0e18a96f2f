import random

import pytest
from fuzz_readers import READERS, fault, mutate


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_clearly_refused(tmp_path, name):
    reader, rng = READERS[name], random.Random(0)
    (tmp_path / reader.file).write_bytes(reader.sample)
    assert reader.read(tmp_path / reader.file)
    for _ in range(150):
        data = mutate(reader.sample, rng)
        assert fault(reader, data, tmp_path) in (None, "slow"), data
