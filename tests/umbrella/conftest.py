import pytest
from pxr import UsdUtils

from tests.umbrella.helpers import physics, timeline


@pytest.fixture(autouse=True)
def empty_registry():
    """The registry, the event stream and the stage cache belong to the process."""
    yield
    for simulation_id in physics.get_simulation_ids():
        physics.unregister_simulation(simulation_id)
    timeline.get_simulation_event_stream().pump()
    UsdUtils.StageCache.Get().Clear()
