import pytest

from simulator import Aws, Azure, Gcp

from .scenario import Scenario


@pytest.fixture(scope="session", params=[Aws, Gcp, Azure], ids=lambda kind: kind.provider)
def past(request, tmp_path_factory):
    """Runs the test once on each cloud."""
    return Scenario.rehearse(request.param, tmp_path_factory.mktemp("rehearsal"))
