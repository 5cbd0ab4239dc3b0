"""The interface for profile statistics."""

from ovphysx import arguments
from ovphysx.umbrella.functions import OnStats
from ovphysx.umbrella.registry import Registry
from ovphysx.umbrella.subscriptions import Subscription


class IPhysicsBenchmarks:
    def __init__(self, registry: Registry) -> None:
        self._stats = registry.relay("benchmark_fns", "profile_stats_events")

    def subscribe_profile_stats_events(self, on_event: OnStats) -> Subscription:
        """Calls `on_event(stats)` with each active engine's zones, after its step."""
        return self._stats.subscribe(arguments.callback(on_event, "on_event"))
