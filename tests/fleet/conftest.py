import itertools

import pytest

from .operator import Operator


@pytest.fixture
def operate(tmp_path):
    """Signs an operator in: `operate(cloud, config).run("audit")`."""
    numbers = itertools.count()

    def in_new_home(cloud, config=""):
        return Operator(tmp_path / f"home-{next(numbers)}", cloud, config)

    return in_new_home
