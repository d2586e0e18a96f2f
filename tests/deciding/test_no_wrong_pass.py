"""A bad system meets random sequences of ordinary commands, and no deciding command exits 0.

`tools/wrong_pass_audit.py` plays many more seeds.
"""

import pytest
from wrong_pass_audit import FAULTS, play


@pytest.mark.parametrize("fault", FAULTS)
def test_no_sequence_of_commands_passes_a_bad_system(project, fault):
    assert play(project, fault, seed=0, steps=14) >= 4
