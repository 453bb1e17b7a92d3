"""What a command does around its flow."""

import gc

import pytest

from opmetrics.cli.runner import run
from opmetrics.errors import InputError


def test_garbage_is_collected_again_after_a_start_that_failed(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml"):
        run("gate", "Judging", tmp_path / "absent.yaml", no_prefect=False)
    gc.unfreeze()

    assert gc.isenabled()
