"""A source as the typed table that an evaluation would see, or the reason why there is none."""

import pytest

from opmetrics import InputError, Policy
from opmetrics.kinds.lookup import layout_of
from opmetrics.operations import loading
from opmetrics.tables.checks.validation import validate
from opmetrics.tables.storage.locator import Locator
from tests.support.data import fixed


def typed(source, **keys):
    policy = Policy.model_validate(fixed(0.5, **keys))
    pulled = loading.pull_predictions(policy, source, with_champion=False, name="t", validate=False)
    return validate(pulled, layout_of(policy), expectations=False)


def problems(source, **keys):
    with pytest.raises(InputError) as error:
        typed(source, **keys)
    return error.value.problems


def located(predictions, version=7, batch=None, **keys):
    """As `typed`, for a location in the policy."""
    policy = Policy.model_validate(fixed(0.5, predictions=predictions, **keys))
    pulled = loading.pull_predictions(
        policy, Locator(policy).predictions(version, batch), with_champion=False, validate=False
    )
    return validate(pulled, layout_of(policy), expectations=False)
