"""A source as the typed table that an evaluation would see, or the reason why there is none."""

import pytest

from opmetrics import InputError, Policy
from opmetrics.tables import validation
from opmetrics.tables.locating import locate_predictions
from tests.support.data import fixed


def typed(source, **keys):
    policy = Policy.model_validate(fixed(0.5, **keys))
    return validation.validate(
        validation.pull({None: source}, policy, name="t"), policy, expectations=False
    )


def problems(source, **keys):
    with pytest.raises(InputError) as error:
        typed(source, **keys)
    return error.value.problems


def located(predictions, version=7, batch=None, **keys):
    """As `typed`, for a location in the policy."""
    policy = Policy.model_validate(fixed(0.5, predictions=predictions, **keys))
    pulled = validation.pull(locate_predictions(policy, version, batch), policy, name="t")
    return validation.validate(pulled, policy, expectations=False)
