"""Turns the pairs that touch in each step into pairs that are found, persist and are lost."""

from collections.abc import Sequence

from ovphysx.runtime.queries import instance_in
from ovphysx.umbrella.engines.backend import Touch
from ovphysx.umbrella.types import (
    NO_INDEX,
    ContactDataVector,
    ContactEventHeader,
    ContactEventHeaderVector,
    ContactEventType,
    FrictionAnchorsDataVector,
)

Report = tuple[ContactEventHeaderVector, ContactDataVector, FrictionAnchorsDataVector]


class ContactEvents:
    def __init__(self) -> None:
        self._before: set[tuple[str, str, str, str]] = set()

    def report(self, touches: Sequence[Touch], stage_id: int) -> Report | None:
        """None if there is nothing to tell."""
        now = {touch[:4] for touch in touches}
        kinds = dict.fromkeys(now, ContactEventType.CONTACT_FOUND)
        kinds |= dict.fromkeys(self._before & now, ContactEventType.CONTACT_PERSIST)
        lost = [Touch(*pair, ()) for pair in sorted(self._before - now)]
        self._before = now

        report: Report = [], [], []
        headers, points, anchors = report
        for touch in (*touches, *lost):
            kind = kinds.get(touch[:4], ContactEventType.CONTACT_LOST)
            spans = len(points), len(touch.points), len(anchors), len(touch.anchors)
            instances = instance_in(touch.collider0, NO_INDEX), instance_in(touch.collider1, NO_INDEX)
            headers.append(ContactEventHeader(kind, stage_id, *touch[:4], *spans, *instances))
            points += touch.points
            anchors += touch.anchors
        return report if headers else None
