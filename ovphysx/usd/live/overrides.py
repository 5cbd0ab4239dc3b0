"""Our opinions in a stage's session layer, each with what it replaced and what it hides."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from pxr import Sdf, Usd

from ovphysx.usd.live.edits import Edits

_ORDER = "xformOpOrder"


class Override:
    """Our opinion of one attribute. It must be created while none of our values is in place."""

    def __init__(self, prim: Usd.Prim, name: str, kind: Sdf.ValueTypeName) -> None:
        self.prim, self.path, self.name = prim, prim.GetPath().pathString, name
        self.written: Any = None
        self.related: Sequence[str] = ()  # an edit of these attributes of the prim outdates our value too
        self.hidden: list[Any] = []
        self.was_erased = False  # by somebody else, as when the session layer is cleared
        self._kind = kind
        self._spec: Any = None
        self._is_our_spec = False
        self._earlier: Any = None
        self._earlier_samples: dict[float, Any] = {}

    def set(self, value: Any) -> None:
        self.written = self._spec.default = value

    def open(self, layer: Sdf.Layer) -> None:
        """Replaces the session layer's own opinion, with its time samples, which would win over a default value."""
        owner = Sdf.CreatePrimInLayer(layer, self.path)
        if not (spec := owner.attributes.get(self.name)):
            variability = Sdf.VariabilityUniform if self.name == _ORDER else Sdf.VariabilityVarying
            spec, self._is_our_spec = Sdf.AttributeSpec(owner, self.name, self._kind, variability), True
        self._spec, self._earlier = spec, spec.default
        self._earlier_samples = {time: spec.QueryTimeSample(time) for time in spec.ListTimeSamples()}
        if self._earlier_samples:
            spec.ClearInfo("timeSamples")
        if self.written is not None:
            spec.default = self.written

    def lift(self) -> bool:
        """Restores the earlier opinion. Returns whether somebody has written a newer one, which is left as it is."""
        spec, self._spec = self._spec, None
        if spec is None:
            return False
        self.was_erased = spec.expired or (self.written is not None and not spec.HasDefaultValue())
        if spec.expired:
            return True
        is_intact = self.written is None or spec.default == self.written
        if is_intact and self._earlier is None:
            spec.ClearDefaultValue()
        elif is_intact:
            spec.default = self._earlier
        if spec.GetNumTimeSamples():
            return True
        for time, value in self._earlier_samples.items() if is_intact else ():
            spec.SetTimeSample(time, value)
        return not is_intact

    def discard(self, layer: Sdf.Layer) -> None:
        """Removes the attribute's spec if we added it and it is empty. Call this after `lift`."""
        spec = layer.GetAttributeAtPath(f"{self.path}.{self.name}")
        if self._is_our_spec and spec and spec.hasOnlyRequiredFields:
            spec.owner.RemoveProperty(spec)

    def authored_values(self, time: Usd.TimeCode) -> list[Any]:
        """Returns the authored values of the attribute and its related ones. Call this while it is lifted."""
        attributes = (self.prim.GetAttribute(name) for name in (self.name, *self.related))
        return [each.Get(time) if each and each.HasAuthoredValue() else None for each in attributes]


class Overrides:
    """Between `lift` and `restore`, the stage is as its users have authored it."""

    def __init__(self, stage: Usd.Stage) -> None:
        self._stage, self._layer = stage, stage.GetSessionLayer()
        self._all: dict[tuple[str, str], Override] = {}
        self._own_prims: set[Sdf.Path] = set()  # the `over`s that we have added
        self._uninstanced: dict[str, bool | None] = {}  # with the session layer's earlier `instanceable`

    def __bool__(self) -> bool:
        return bool(self._all)

    def claim(self, prim: Usd.Prim, name: str, kind: Sdf.ValueTypeName, related: Sequence[str] = ()) -> Override:
        """Returns the override of an attribute. Call this while lifted, and set the value after `restore`."""
        key = prim.GetPath().pathString, name
        if key not in self._all:
            self._note_new_prims(prim.GetPath())
            attribute = prim.GetAttribute(name)
            self._all[key] = Override(prim, name, attribute.GetTypeName() if attribute else kind)
        override = self._all[key]
        override.related = related
        override.hidden = override.authored_values(self._time())
        return override

    def uninstance(self, prim: Usd.Prim) -> None:
        """Makes a prim not instanceable, because USD ignores opinions inside a scenegraph instance."""
        self._note_new_prims(prim.GetPath())
        spec = Sdf.CreatePrimInLayer(self._layer, prim.GetPath())
        self._uninstanced[spec.path.pathString] = spec.instanceable if spec.HasInstanceable() else None
        spec.instanceable = False

    def lift(self, edits: Edits) -> list[Override]:
        """Gives up, and returns, the overrides that would hide an edit. Edits through arcs show only in the values."""
        with Sdf.ChangeBlock():
            overwritten = {key for key, override in self._all.items() if override.lift()}
        time, outdated = self._time(), []
        for key, override in self._all.items():
            override.prim = self._stage.GetPrimAtPath(override.path)
            if (
                key in overwritten
                or key in edits.properties
                or not (override.prim and override.prim.IsDefined())
                or override.authored_values(time) != override.hidden
            ):
                outdated.append(override)
        for override in outdated:
            self._keep_listed(override)
        self.discard(outdated)
        return outdated

    def restore(self) -> None:
        with Sdf.ChangeBlock():
            for override in self._all.values():
                override.open(self._layer)

    def keep_only(self, overrides: Collection[Override], prims: Collection[str]) -> None:
        """Discards all overrides but these and those on `prims`. Call this while lifted."""
        self.discard([each for each in self._all.values() if each not in overrides and each.path not in prims])

    def discard(self, overrides: Iterable[Override]) -> None:
        """Removes these overrides from the session layer. Call this while lifted."""
        with Sdf.ChangeBlock():
            paths = set()
            for override in overrides:
                del self._all[override.path, override.name]
                override.discard(self._layer)
                paths.add(override.path)
            self._remove_empty_prims(paths)

    def remove(self) -> None:
        """Removes every trace of our writing from the session layer. Call this while lifted."""
        self.keep_only((), ())
        with Sdf.ChangeBlock():
            for path, earlier in self._uninstanced.items():
                if (spec := self._layer.GetPrimAtPath(path)) and not spec.instanceable:
                    spec.ClearInstanceable() if earlier is None else spec.SetInfo("instanceable", earlier)
            self._remove_empty_prims(self._uninstanced)
        self._uninstanced.clear()

    def _time(self) -> Usd.TimeCode:
        return Usd.TimeCode(self._stage.GetStartTimeCode())

    def _keep_listed(self, op: Override) -> None:
        """An op that only we had put in a prim's order stays there once a user has given it a value."""
        order = self._all.get((op.path, _ORDER))
        if not (order and op.prim and op.name in (order.written or ())) or op.authored_values(self._time())[0] is None:
            return
        if op.name not in (listed := order.authored_values(self._time())[0] or ()):
            spec = self._layer.GetAttributeAtPath(f"{op.path}.{_ORDER}")
            spec.default = [name for name in order.written if name in listed or name == op.name]
            for override in self._all.values():
                if override.path == op.path:
                    override.hidden = override.authored_values(self._time())

    def _note_new_prims(self, path: Sdf.Path) -> None:
        while path not in self._own_prims and not self._layer.GetPrimAtPath(path):
            self._own_prims.add(path)
            path = path.GetParentPath()

    def _remove_empty_prims(self, paths: Iterable[str]) -> None:
        for path in map(Sdf.Path, paths):
            while path in self._own_prims and (spec := self._layer.GetPrimAtPath(path)) and spec.IsInert():
                del (spec.nameParent or self._layer.pseudoRoot).nameChildren[spec.name]
                self._own_prims.remove(path)
                path = path.GetParentPath()
