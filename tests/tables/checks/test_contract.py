import numpy as np
import pytest

from opmetrics import InputError, Policy, evaluate
from opmetrics.tables.checks.contract import check_contract, contract_suite
from tests.support.data import fixed, table
from tests.support.reading import typed

FAULTS = [
    (np.nan, "expect_column_values_to_not_be_null"),
    (-0.1, "expect_column_min_to_be_between"),
    (1.5, "expect_column_max_to_be_between"),
]


def with_one(value, row=0):
    scores = np.linspace(0, 1, 1000)
    scores[row] = value
    return table(scores, np.arange(1000) % 2)


@pytest.mark.parametrize("row", [0, 617, 999])
@pytest.mark.parametrize(("value", "expectation"), FAULTS)
def test_one_bad_cell_anywhere_fails_it_with_no_other_check_to_help(value, expectation, row):
    checked = typed(with_one(0.5))
    checked.frame["score"] = with_one(value, row).score
    found = check_contract(checked, Policy.model_validate(fixed(0.5)))
    assert [each.expectation for each in found if not each.success] == [expectation]


@pytest.mark.parametrize(("value", "expectation"), FAULTS)
def test_an_evaluation_gives_the_row_and_the_expectation(value, expectation):
    with pytest.raises(InputError) as error:
        evaluate(fixed(0.5), with_one(value, 617))
    place, named = error.value.problems
    assert "row 618" in place and f'{expectation} on "score"' in named


def test_the_logged_suite_runs_in_great_expectations_alone():
    import great_expectations as gx

    checked = evaluate(fixed(0.5), with_one(0.5)).data.tables["challenger"].validation
    context = gx.get_context(mode="ephemeral")
    suite = gx.ExpectationSuite(**contract_suite(checked))
    asset = context.data_sources.add_pandas("theirs").add_dataframe_asset("predictions")
    whole = asset.add_batch_definition_whole_dataframe("whole")
    batches = (whole.get_batch({"dataframe": with_one(value)}) for value in (0.5, 1.5))
    assert [batch.validate(suite).success for batch in batches] == [True, False]
