"""An MLflow server on MySQL, which compares names without regard to case or accents."""

import pytest
import sqlalchemy as sa

from opmetrics import InputError, load_decision
from tests.registry import test_races
from tests.support.data import simulated
from tests.support.projects import project_on
from tests.support.reading import located, problems, typed

pytestmark = pytest.mark.stack


@pytest.fixture
def project(tmp_path, monkeypatch, mlflow_on_mysql):
    return project_on(mlflow_on_mysql, tmp_path, monkeypatch)


def test_a_promotion_a_rethreshold_a_rollback_and_their_history(project):
    project.promote(1, 1.5)
    project.write(2, 0.5)
    assert project.gate(2).action != "promoted"
    assert project.champion == 1
    project.promote(3, 2.5)
    before = project.live
    project.price_miss(99)
    assert project.rethreshold().action == "rethresholded"
    assert project.live[0] == 3 and project.live[1] < before[1]
    project.rollback()
    assert project.live == before
    entries = test_races.assert_each_change_saw_the_one_before(project)
    assert [(each.action, each.version) for each in entries] == [
        ("promoted", 1),
        ("promoted", 3),
        ("rethresholded", 3),
        ("rolled_back", 3),
    ]
    assert load_decision(f"models:/{project.model.upper()}@champion").version == 3


def test_racing_gates_rethresholds_and_rollbacks_are_serialised(project):
    test_races.test_gates_rethresholds_and_rollbacks_are_serialised(project)


@pytest.mark.parametrize("alias", ["Champion", "chámpion"])
def test_an_alias_that_mysql_takes_for_the_champion_does_not_replace_it(project, alias):
    project.promote(1, 2.5)
    project.write(2, 1)
    project.set(alias=alias)
    with pytest.raises(InputError, match="@champion"):
        project.gate(2, first=True)
    assert project.champion == project.live[0] == 1
    # This is what the refusal prevents.
    project.client.set_registered_model_alias(project.model, alias, project.add_version())
    assert len(project.client.get_registered_model(project.model).aliases) == 1


def test_a_table_and_a_query_of_mysql(mysql):
    uri, rows = mysql("predictions"), simulated(1, rows=500)
    engine = sa.create_engine(uri)
    rows.to_sql("v7", engine, index=False)
    engine.dispose()
    query = {"uri": uri, "query": "SELECT * FROM v{version} WHERE 7 = :version ORDER BY id"}
    assert typed(f"{uri}#v7").sha256 == located(query).sha256 == typed(rows).sha256
    assert "the database refused" in problems(f"{uri.replace('root', 'root:wrong')}#v7")[0]
