"""Reads MuJoCo's fixed and spatial tendons."""

from ovphysx.importing.blueprint import Element, Subject
from ovphysx.importing.mjcf.parts import Parts, range_values
from ovphysx.tensors.errors import PhysXValueError


def read_tendons(parts: Parts) -> None:
    compiled, model = parts.compiled, parts.compiled.model
    for index in range(model.ntendon):
        is_limited = model.tendon_limited[index] and compiled.is_on("limit", "constraint")
        values = {
            "mjc:stiffness": float(model.tendon_stiffness[index]) * compiled.is_on("spring"),
            "mjc:damping": float(model.tendon_damping[index]) * compiled.is_on("damper"),
            "mjc:armature": float(model.tendon_armature[index]),
            "mjc:frictionloss": float(model.tendon_frictionloss[index]) * compiled.is_on("frictionloss", "constraint"),
            "mjc:springlength": model.tendon_lengthspring[index].tolist(),
            "mjc:margin": float(model.tendon_margin[index]),
            "ovphysx:inverseWeight": float(model.tendon_invweight0[index]),
            **range_values("mjc:range", is_limited, model.tendon_range[index]),
            **range_values("mjc:actuatorfrcrange", model.tendon_actfrclimited[index], model.tendon_actfrcrange[index]),
            **parts.softness(model.tendon_solref_lim[index], model.tendon_solimp_lim[index], "limit"),
            **parts.softness(model.tendon_solref_fri[index], model.tendon_solimp_fri[index], "friction"),
        }
        parts.tendons.append(
            tendon := parts.blueprint.add(Element(compiled.name("tendon", index), "MjcTendon", values))
        )
        _read_path(parts, tendon, range(model.tendon_adr[index], model.tendon_adr[index] + model.tendon_num[index]))


def _read_path(parts: Parts, tendon: Element, wraps: range) -> None:
    """A relationship holds each target once, so lists of indices give the order."""
    model = parts.compiled.model
    path: dict[Subject, int] = {}
    sides: dict[Subject, int] = {}
    order, coefficients, segments, side_order, divisors = [], [], [], [], [1.0]
    for wrap in wraps:
        kind, item, value = (
            parts.compiled.word("Wrap", model.wrap_type[wrap]),
            model.wrap_objid[wrap],
            float(model.wrap_prm[wrap]),
        )
        if kind == "pulley":
            divisors.append(value)
            continue
        if kind == "spool":
            parts.blueprint.note(
                None, f"the tendon {tendon.name} wraps its spool as it does a cylinder, and never winds up"
            )
        if kind == "joint" and item not in parts.joints:
            raise PhysXValueError(f"the tendon {tendon.name} is on a joint of a flex, whose nodes have none here")
        target: Subject = (
            parts.joints[item] if kind == "joint" else parts.sites[item] if kind == "site" else parts.shapes[item]
        )
        order.append(path.setdefault(target, len(path)))
        coefficients.append(value)
        segments.append(len(divisors) - 1)
        has_side = kind in ("sphere", "cylinder") and value >= 0
        side_order.append(sides.setdefault(parts.sites[round(value)], len(sides)) if has_side else -1)
    tendon.relations |= {"mjc:path": list(path), "mjc:sideSites": list(sides)}
    tendon.values["mjc:path:indices"] = order
    if kind == "joint":
        tendon.values |= {"mjc:type": "fixed", "mjc:path:coef": coefficients}
    else:
        tendon.values |= {
            "mjc:path:segments": segments,
            "mjc:path:divisors": divisors,
            "mjc:sideSites:indices": side_order,
        }
