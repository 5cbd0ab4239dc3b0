"""A snapshot, as its users see it."""

import os
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ovphysx.kernels.launcher import Launcher
from ovphysx.runtime.core import Clock
from ovphysx.runtime.states import file_format
from ovphysx.runtime.states.contacts import on_gpu, on_host, place_of
from ovphysx.runtime.states.contents import Contents
from ovphysx.tensors.errors import PhysXTypeError


class State:
    """All that decides the future of some worlds, from `PhysX.capture_state` or `State.load`.

    It never changes, may be restored any number of times, and outlives its scene.
    """

    __module__ = "ovphysx"

    def __init__(self, contents: Contents, clock: Clock) -> None:
        if not isinstance(contents, Contents):
            raise PhysXTypeError("a State comes from PhysX.capture_state or State.load")
        self._contents, self._clock = contents, replace(clock)
        self._copies = {place_of(contents.gpu): contents}

    @property
    def worlds(self) -> NDArray[np.int64]:
        """The indices that its worlds had when they were captured. `source_worlds` names them by these."""
        return self._contents.outline.worlds.copy()

    @property
    def simulation_time(self) -> float:
        """The scene's clock when it was captured, in seconds."""
        return self._clock.time

    @property
    def step_count(self) -> int:
        """The steps that the scene had taken when it was captured."""
        return self._clock.steps

    @property
    def device(self) -> str:
        """Where it was captured: "cpu" or "cuda:N". A loaded state is on the CPU."""
        return self._contents.gpu.name if self._contents.gpu else "cpu"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file under exactly this name. An older file stays whole until the new one is."""
        file_format.save(path, self._on(None), self._clock)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "State":
        """Read what `save` wrote, in this or an earlier release."""
        return cls(*file_format.load(path))

    def __repr__(self) -> str:
        count = len(self._contents.outline.worlds)
        return f"<State of {count} world{'s' * (count != 1)} at {self.simulation_time:g} s, on {self.device}>"

    def _on(self, launcher: Launcher | None) -> Contents:
        """Where this launcher, which must be active, can use them. They are moved only once."""
        if (place := place_of(launcher)) not in self._copies:
            self._copies[place] = on_gpu(self._on(None), launcher) if launcher and place else on_host(self._contents)
        return self._copies[place]
