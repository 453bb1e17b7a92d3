import pytest

from tests.support.projects import Project


@pytest.fixture(autouse=True)
def through_flows(monkeypatch):
    monkeypatch.setattr(Project, "through_flows", True)
