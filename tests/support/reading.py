"""A source as the typed table that an evaluation would see, or the reason why there is none."""

import pytest

from opmetrics import InputError, Policy, loading
from opmetrics.api import RESOLVERS
from opmetrics.tables.io.locating import Locator
from tests.support.data import fixed


def typed(source, **keys):
    policy = Policy.model_validate(fixed(0.5, **keys))
    pulled = loading.pull(RESOLVERS, policy, source, name="t")
    return loading.validate(policy, pulled, expectations=False)


def problems(source, **keys):
    with pytest.raises(InputError) as error:
        typed(source, **keys)
    return error.value.problems


def located(predictions, version=7, batch=None, **keys):
    """As `typed`, for a location in the policy."""
    policy = Policy.model_validate(fixed(0.5, predictions=predictions, **keys))
    pulled = loading.pull(RESOLVERS, policy, Locator(policy, RESOLVERS).predictions(version, batch))
    return loading.validate(policy, pulled, expectations=False)
