import pytest

from tests.serving import recording_upstream


@pytest.fixture(scope="module")
def _upstream():
    with recording_upstream() as state:
        yield state
