"""Robots as URDF text, which has no stance, no gains and no word of feet or fingers."""

from ovphysx.lab.envs.robots import QUADRUPED


def link(name, mass, shape, z=0.0, x=0.0, y=0.0):
    origin, inertia = (
        f'<origin xyz="{x} {y} {z}"/>',
        " ".join(f'i{a}="{0.004 * mass * (a[0] == a[1])}"' for a in _PAIRS),
    )
    collision = f"<collision>{origin}<geometry>{shape}</geometry></collision>" if shape else ""
    return (
        f'<link name="{name}"><inertial>{origin}<mass value="{mass}"/><inertia {inertia}/></inertial>{collision}</link>'
    )


_PAIRS = "xx", "xy", "xz", "yy", "yz", "zz"


def joint(name, parent, child, place, axis="0 1 0", limits=(-3, 3), kind="revolute", effort=200):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/><origin xyz="{place}"/>'
        f'<axis xyz="{axis}"/><limit lower="{limits[0]}" upper="{limits[1]}" effort="{effort}" velocity="30"/></joint>'
    )


def box(x, y, z):
    return f'<box size="{x} {y} {z}"/>'


def robot(*parts):
    return f'<robot name="robot">{"".join(parts)}</robot>'


def quadruped():
    """Its legs are straight at zero, and its knees may bend either way. Those on the right have the opposite axes."""
    parts = [link("body", 20, box(0.6, 0.25, 0.15))]
    for leg, x, y in (("lf", 0.3, 0.17), ("rf", 0.3, -0.17), ("lh", -0.3, 0.17), ("rh", -0.3, -0.17)):
        axis = "0 1 0" if y > 0 else "0 -1 0"
        parts += [
            link(f"{leg}_a", 1, ""),
            link(f"{leg}_b", 1, box(0.04, 0.04, 0.2), -0.14),
            link(f"{leg}_c", 0.4, '<sphere radius="0.03"/>', -0.28),
            joint(f"{leg}_roll", "body", f"{leg}_a", f"{x} {y} 0", "1 0 0", (-0.7, 0.7)),
            joint(f"{leg}_hip", f"{leg}_a", f"{leg}_b", "0 0 0", axis),
            joint(f"{leg}_knee", f"{leg}_b", f"{leg}_c", "0 0 -0.28", axis),
        ]
    return robot(*parts)


def biped():
    """With toes, and arms that hang below its hips."""
    parts = [link("pelvis", 14, box(0.2, 0.25, 0.4), 0.2)]
    for side, y in (("left", 0.1), ("right", -0.1)):
        parts += [
            link(f"{side}_hip", 0.5, ""),
            link(f"{side}_thigh", 3, box(0.08, 0.08, 0.25), -0.18),
            link(f"{side}_shin", 2, box(0.06, 0.06, 0.2), -0.15),
            link(f"{side}_foot", 0.6, box(0.22, 0.1, 0.04), -0.04),
            link(f"{side}_toes", 0.1, box(0.04, 0.1, 0.04), x=0.02),
            link(f"{side}_arm", 1, box(0.05, 0.05, 0.55), -0.28),
            joint(f"{side}_roll", "pelvis", f"{side}_hip", f"0 {y} 0", "1 0 0", (-0.5, 0.5)),
            joint(f"{side}_pitch", f"{side}_hip", f"{side}_thigh", "0 0 0", limits=(-2, 1)),
            joint(f"{side}_knee", f"{side}_thigh", f"{side}_shin", "0 0 -0.35", limits=(0, 2.4)),
            joint(f"{side}_ankle", f"{side}_shin", f"{side}_foot", "0 0 -0.35", limits=(-0.9, 0.9)),
            joint(f"{side}_toe", f"{side}_foot", f"{side}_toes", "0.12 0 -0.04", limits=(-0.5, 0.5)),
            joint(f"{side}_shoulder", "pelvis", f"{side}_arm", f"0 {2 * y} 0.38"),
        ]
    return robot(*parts)


def arm(fingers=True):
    """Of five joints and 0.62 m to its grasp, with two fingers that each have a joint, and open to 6 cm."""
    parts = [
        link("base", 2, box(0.1, 0.1, 0.1), 0.05),
        link("turret", 1, ""),
        link("upper", 1, box(0.04, 0.04, 0.2), 0.13),
        link("lower", 0.8, box(0.04, 0.04, 0.2), 0.12),
        link("wrist", 0.2, ""),
        link("palm", 0.3, box(0.03, 0.08, 0.04), 0.04),
        joint("j1", "base", "turret", "0 0 0.12", "0 0 1", effort=20),
        joint("j2", "turret", "upper", "0 0 0.03", limits=(-1.8, 1.8), effort=20),
        joint("j3", "upper", "lower", "0 0 0.27", limits=(-2.7, 2.7), effort=20),
        joint("j4", "lower", "wrist", "0 0 0.25", limits=(-2.2, 2.2), effort=10),
        joint("j5", "wrist", "palm", "0 0 0", "0 0 1", effort=10),
    ]
    for side, way in (("left", 1), ("right", -1)) if fingers else ():
        limits = sorted((0, 0.03 * way))
        parts += [
            link(side, 0.04, box(0.02, 0.01, 0.055), 0.0275, y=0.005 * way),
            joint(f"{side}_slide", "palm", side, "0 0 0.06", limits=limits, kind="prismatic", effort=30),
        ]
    return robot(*parts)


def on_a_rail():
    slide = '<joint name="rail" type="slide" axis="1 0 0"/>'
    return QUADRUPED.read_text().replace("<freejoint/>", slide)


def on_a_lift():
    """An arm and a head on one torso."""
    torso = link("floor", 1, "") + joint("rise", "floor", "base", "0 0 0", "0 0 1", (0, 0.3), "prismatic")
    head = link("head", 1, box(0.1, 0.1, 0.1)) + joint("pan", "base", "head", "-0.2 0 0.6")
    return arm().replace("</robot>", f"{torso}{head}</robot>")


def written(folder, text):
    (path := folder / ("robot.xml" if "<mujoco" in text else "robot.urdf")).write_text(text)
    return path
