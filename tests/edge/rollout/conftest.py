import pytest

from fleet_repository import Operator


@pytest.fixture
def operator(tmp_path):
    return Operator(tmp_path / "depot")
