import pytest

from ovphysx.view import Viewer


@pytest.fixture
def attach():
    """Makes viewers on free ports of the loopback address, and closes them."""
    viewers = []

    def call(scene, **options):
        viewers.append(Viewer(scene, port=0, **options))
        return viewers[-1]

    yield call
    for viewer in viewers:
        viewer.close()
