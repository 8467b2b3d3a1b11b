import pytest

from support.wires import Wires


@pytest.fixture
def wires(lab):
    return Wires(lab)
