"""An owner of named scenes, which sets the number of threads that they share."""

import threading
from dataclasses import replace
from typing import Any, Self

from ovphysx import arguments
from ovphysx.async_scene import AsyncScene
from ovphysx.config import MAX_THREADS, PhysXConfig
from ovphysx.kernels.cpu.launcher import usable_cores
from ovphysx.physx import PhysX
from ovphysx.tensors.errors import PhysXError, PhysXValueError, first_few


class Context:
    """Owns named scenes, and releases them in `shutdown()` or at the end of a `with` block. Any thread may use it.

    A step runs on at most `num_worker_threads` threads: the one that calls it, and helpers from a pool that all scenes
    share, so more scenes start no more helpers. None or -1 means one thread for each core that the process may use.
    """

    def __init__(self, num_worker_threads: int | None = None) -> None:
        if num_worker_threads is None or (type(num_worker_threads) is int and num_worker_threads == -1):
            num_worker_threads = min(usable_cores(), MAX_THREADS)
        self._threads = arguments.count(num_worker_threads, "num_worker_threads", MAX_THREADS + 1, least=1)
        self._lock = threading.Lock()  # never held while waiting for a scene, whose commands may use this context
        self._scenes: dict[str, tuple[PhysX | AsyncScene, PhysX]] = {}  # what the user got, and the scene behind it
        self._is_shut_down = False

    @property
    def num_worker_threads(self) -> int:
        """The greatest number of threads that work on one step, the calling thread included."""
        return self._threads

    @property
    def scene_names(self) -> list[str]:
        """The names of its scenes, oldest first."""
        with self._lock:
            return list(self._scenes)

    def create_scene(
        self,
        name: str,
        config: PhysXConfig | None = None,
        *,
        device: str | int | None = "auto",
        active_cuda_gpus: str | None = None,
    ) -> PhysX:
        """Create an empty `PhysX` under a new name. `config.num_threads` may be below the context's, but not above."""
        with self._lock:
            physx = self._new_physx(name, config, device, active_cuda_gpus)
            self._scenes[name] = physx, physx
        return physx

    def create_async_scene(
        self,
        name: str,
        config: PhysXConfig | None = None,
        *,
        device: str | int | None = "auto",
        active_cuda_gpus: str | None = None,
        **options: Any,
    ) -> AsyncScene:
        """Create a scene as `create_scene` does, which steps on its own thread. `options` go to `AsyncScene`."""
        with self._lock:
            physx = self._new_physx(name, config, device, active_cuda_gpus)
            scene = AsyncScene(physx, **options)
            self._scenes[name] = scene, physx
        return scene

    def get_scene(self, name: str) -> PhysX | AsyncScene:
        """Return what `create_scene` or `create_async_scene` returned for this name."""
        arguments.instance(name, "name", str, "a string")
        with self._lock:
            return self._scenes[self._name_of(name)][0]

    def destroy_scene(self, scene: PhysX | AsyncScene | str) -> None:
        """Release a scene, given as itself or by its name, and free the name.

        An `AsyncScene` is closed first, and an error that `close` reports is raised after the release. A scene that is
        still in use, by another thread or by the caller's own command or callback, is refused and stays.
        """
        arguments.instance(scene, "scene", PhysX | AsyncScene | str, "a PhysX, an AsyncScene or the name of one")
        with self._lock:
            name = self._name_of(scene)
            entry = self._scenes[name]
        self._destroy(name, *entry)

    def shutdown(self) -> None:
        """Destroy all scenes, and refuse new ones. If some fail, the others are still destroyed.

        The first error is then raised, with the others as its notes. Calling this again retries the scenes that stayed.
        """
        with self._lock:
            self._is_shut_down, entries = True, list(self._scenes.items())
        errors: list[tuple[str, BaseException]] = []
        for name, entry in entries:
            try:
                self._destroy(name, *entry)
            except BaseException as error:
                errors.append((name, error))
        if errors:
            first = min(errors, key=lambda pair: isinstance(pair[1], Exception))[1]  # Ctrl-C outranks an error
            for name, each in errors:
                first.add_note(f"in the scene {name!r}" if each is first else f"the scene {name!r} raised {each!r}")
            raise first

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _refuse_if_shut_down(self) -> None:
        if self._is_shut_down:
            raise PhysXError("this Context was shut down")

    def _new_physx(self, name: str, config: PhysXConfig | None, device: str | int | None, gpus: str | None) -> PhysX:
        self._refuse_if_shut_down()
        arguments.instance(name, "name", str, "a string")
        arguments.instance(config, "config", PhysXConfig | None, "a PhysXConfig")
        if not name:
            raise PhysXValueError("name must not be empty")
        if name in self._scenes:
            raise PhysXValueError(f"this Context already has a scene named {name!r}")
        config = config or PhysXConfig()
        if (threads := config.num_threads or self._threads) > self._threads:
            raise PhysXValueError(
                f"config.num_threads is {threads}, but this Context has only num_worker_threads={self._threads}"
            )
        return PhysX(replace(config, num_threads=threads), device=device, active_cuda_gpus=gpus)

    def _name_of(self, scene: PhysX | AsyncScene | str) -> str:
        self._refuse_if_shut_down()
        for name, (own, _) in self._scenes.items():
            if scene in (name, own):
                return name
        if isinstance(scene, str):
            known = first_few([repr(name) for name in self._scenes]) or "none"
            raise PhysXValueError(f"this Context has no scene named {scene!r}: it has {known}")
        raise PhysXValueError(f"this {type(scene).__name__} was not created by this Context, or was already destroyed")

    def _destroy(self, name: str, scene: PhysX | AsyncScene, physx: PhysX) -> None:
        try:
            if isinstance(scene, AsyncScene):
                scene.close()
        finally:
            with self._lock:
                # Another thread may have destroyed it meanwhile, and even used the name again.
                if self._scenes.get(name) == (scene, physx) and (isinstance(scene, PhysX) or scene.closed):
                    physx.release()
                    del self._scenes[name]
