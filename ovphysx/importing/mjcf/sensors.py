"""Reads MuJoCo's sensors. One that is not supported keeps its columns, and reads zero."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ovphysx.geometry.poses import Pose, float3
from ovphysx.importing.blueprint import Element, Site, Subject, listed
from ovphysx.importing.mjcf.geoms import primitive
from ovphysx.importing.mjcf.model import pose_of
from ovphysx.importing.mjcf.parts import Parts
from ovphysx.tensors.flags import SensorKind

# A joint and a tendon are both lengths to us.
_ALIASES = {"pos": "length", "vel": "speed", "actfrc": "actuation"}
_KNOWN = {kind.name.lower() for kind in SensorKind}
_OF_SUBTREES = ("force", "torque", "subtreecom", "subtreelinvel", "subtreeangmom")
_PRIMITIVES = ("Sphere", "Capsule", "Cylinder", "Cube", "Plane")


def read_sensors(parts: Parts) -> None:
    compiled, model = parts.compiled, parts.compiled.model
    frames: dict[tuple[str, int], Subject | None] = {}
    left_out = defaultdict(list)
    for index in range(model.nsensor):
        word, name = compiled.word("Sensor", model.sensor_type[index]), compiled.name("sensor", index)
        kind = word.removeprefix("joint").removeprefix("tendon")
        kind, sensor = _ALIASES.get(kind, kind), parts.blueprint.add(Element(name, "OvphysxSensor"))
        is_plain_ray = kind != "rangefinder" or (model.sensor_dim[index] == 1 == model.sensor_intprm[index, 0])
        if not compiled.is_on("sensor"):
            sensor.values["ovphysx:sensor:size"] = int(model.sensor_dim[index])
        elif not (kind in _KNOWN and is_plain_ray and _aim(parts, index, kind, sensor, frames)):
            sensor.values, sensor.relations = {"ovphysx:sensor:size": int(model.sensor_dim[index])}, {}
            left_out[f"this kind of {word} sensor is not supported, and reads zero"].append(name)
        elif model.sensor_delay[index] or model.sensor_interval[index].any():
            left_out["a sensor's delay and interval are left out"].append(name)
    for text, names in left_out.items():
        parts.blueprint.note(None, f"{text}: {listed(names)}")


def _aim(parts: Parts, index: int, kind: str, sensor: Element, frames: dict[tuple[str, int], Subject | None]) -> bool:
    """Gives a sensor its settings and what it reads. Returns whether we have all of that."""
    compiled, model, item = parts.compiled, parts.compiled.model, int(parts.compiled.model.sensor_objid[index])
    is_bounded = compiled.word("DataType", model.sensor_datatype[index]) in ("real", "positive")
    sensor.values = {
        "ovphysx:sensor:type": kind,
        "ovphysx:sensor:cutoff": float(model.sensor_cutoff[index]) * is_bounded or None,
        "ovphysx:sensor:field": float3(model.opt.magnetic) if kind == "magnetometer" else None,
    }
    ends = {
        "mjc:target": (model.sensor_objtype[index], item),
        "mjc:refSite": (model.sensor_reftype[index], model.sensor_refid[index]),
    }
    for relation, (code, number) in ends.items():
        if number < 0:
            continue
        key = "xbody" if kind.startswith("subtree") else compiled.word("Obj", code), int(number)
        if key not in frames:
            frames[key] = _subject(parts, *key)
        needs_zone = (kind, relation) in (("touch", "mjc:target"), ("insidesite", "mjc:refSite"))
        subject = _zone(parts, int(number)) if needs_zone else frames[key]
        if not subject or (kind == "rangefinder" and key[0] != "site"):
            return False
        sensor.relations[relation] = [subject]
    if kind in _OF_SUBTREES:
        below = np.arange(model.nbody) == (item if kind.startswith("subtree") else model.site_bodyid[item])
        for body in range(1, model.nbody):
            below[body] |= below[model.body_parentid[body]]
        sensor.relations["ovphysx:sensor:objects"] = [
            parts.links[body] for body in np.flatnonzero(below & ~compiled.carriers)
        ]
    elif kind == "rangefinder":  # it meets colliders anyway
        seen = (
            shape for shape in parts.shapes if (color := shape.paint.color) and color[3] and shape.kind in _PRIMITIVES
        )
        sensor.relations["ovphysx:sensor:objects"] = [shape for shape in seen if not shape.collides]
    return True


def _subject(parts: Parts, kind: str, item: int) -> Subject | None:
    model = parts.compiled.model
    if kind in ("body", "xbody") and parts.compiled.carriers[item]:
        return None
    if kind == "body":
        body, pose = item, pose_of(model.body_ipos[item], model.body_iquat[item])
    elif kind == "camera" and parts.compiled.word("CamLight", model.cam_mode[item]) == "fixed":
        body, pose = model.cam_bodyid[item], pose_of(model.cam_pos[item], model.cam_quat[item])
    elif kind in ("joint", "actuator"):
        return parts.joints.get(item) if kind == "joint" else parts.actuators.get(item)
    else:
        lists: dict[str, Sequence[Subject]]
        lists = {"xbody": parts.links, "geom": parts.shapes, "site": parts.sites, "tendon": parts.tendons}
        return lists[kind][item] if kind in lists else None
    parts.links[body].sites.append(site := Site(f"{parts.compiled.name(kind, item)}_frame", pose, is_named=False))
    return site


def _zone(parts: Parts, index: int) -> Subject | None:
    model, site = parts.compiled.model, parts.sites[index]
    kind = parts.compiled.word("Geom", model.site_type[index])
    if not site.zone and (zone := primitive("zone", kind, Pose(), float3(model.site_size[index]))):
        site.zone, zone.is_drawn = zone, False
    return site.zone
