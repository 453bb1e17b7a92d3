"""What a command does around its flow."""

import gc

import pytest

from opmetrics.cli.running import run_flow
from opmetrics.errors import InputError


def test_garbage_is_collected_again_after_a_start_that_failed(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml"):
        run_flow("gate", "Judging", tmp_path / "absent.yaml")
    gc.unfreeze()

    assert gc.isenabled()
