"""A new alias that MySQL would take for an existing one is refused on every store."""

import pytest

from opmetrics import InputError, adopt


@pytest.mark.parametrize("alias", ["Champion", "chámpion"])
def test_another_spelling_of_an_alias_starts_no_history(flowless, alias):
    flowless.adopt(0.3, version=1)
    flowless.write(2, 1)
    flowless.set(alias=alias)
    with pytest.raises(InputError, match="alias: champion"):
        flowless.gate(2, first=True)
    flowless.client.delete_registered_model_alias(flowless.model, "champion")
    with pytest.raises(InputError, match="alias: champion"):  # its history would be overwritten
        adopt(flowless.path, 0.5, 1)
    assert flowless.client.get_registered_model(flowless.model).aliases == {}


def test_two_spellings_that_both_exist_already_keep_working(flowless):
    flowless.adopt(0.3, version=1)
    flowless.client.set_registered_model_alias(flowless.model, "Champion", "1")
    assert adopt(flowless.keys | {"alias": "Champion"}, 0.5).alias == "Champion"
    assert flowless.live == (1, 0.3)
