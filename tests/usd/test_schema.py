"""The loader against the UsdPhysics schemas that USD itself has registered."""

import math

import numpy as np
import pytest
from pxr import Plug, Usd

from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.node import Node, plain
from tests.usd.authoring import BOTH, load, prim, warned
from tests.usd.jointing import ROOT, hinge_dof, joint, limit, link, only, robot


def schema_properties():
    registry = Usd.SchemaRegistry()
    for type_name in Plug.Registry().GetPluginWithName("usdPhysics").metadata["Types"]:
        schema = registry.GetSchemaTypeName(type_name)
        definition = registry.FindConcretePrimDefinition(schema) or registry.FindAppliedAPIPrimDefinition(schema)
        for name in definition.GetPropertyNames():
            if "physics:" in name:
                yield schema, name.replace("__INSTANCE_NAME__", "*"), definition.GetAttributeFallbackValue(name)


PROPERTIES = list(schema_properties())


def test_every_property_has_a_row_of_its_own_with_the_schemas_default():
    rows = {row.name: row for row in attributes.TABLE if row.status is attributes.Status.HONOURED}
    assert len({name for _, name, _ in PROPERTIES}) >= 45
    for schema, name, fallback in PROPERTIES:
        is_joints_own = schema.endswith("Joint") and name == attributes.JOINT_COLLIDES.name
        default = (attributes.JOINT_COLLIDES if is_joints_own else rows[name]).default
        assert not default if fallback is None else default == plain(fallback), (schema, name)


def test_loading_asks_for_every_property(monkeypatch):
    asked, read = set(), Node.__getitem__
    monkeypatch.setattr(
        Node, "__getitem__", lambda node, row: asked.add(attributes.find(row.name).name) or read(node, row)
    )
    kinds = "Revolute", "Spherical", "Distance", ""
    load(
        prim("PhysicsScene", "scene"),
        prim("PhysicsCollisionGroup", "group"),
        prim("Material", "rubber", "PhysicsMaterialAPI"),
        prim("Mesh", "mesh", BOTH, "rel material:binding:physics = </rubber>"),
        link("a", schemas=ROOT),
        *(joint(kind, f"j{kind}", None, "a") for kind in kinds),
    )
    assert {name for _, name, _ in PROPERTIES} - asked == set()


@pytest.mark.parametrize(("low", "high"), [(1, -1), (1, "-inf"), ("inf", 0), ("inf", "-inf")])
def test_a_low_limit_above_the_high_one_locks_the_axis(low, high):
    _, articulation = robot(link("a"), joint("", "j", None, "a", only("transX", "rotZ"), limit("transX", low, high)))
    assert articulation.dof_names == ("j",)


@pytest.mark.parametrize("end", ["inf", "-inf"])
def test_two_limits_at_one_infinity_are_refused(end):
    with pytest.raises(PhysXValueError, match="/r/j: its angular limits"):
        hinge_dof(lowerLimit=end, upperLimit=end)


@pytest.mark.parametrize("angle", [-1, "inf"])
def test_a_negative_or_infinite_cone_angle_is_no_limit(angle):
    scene = load(link("a"), joint("Spherical", "j", None, "a", coneAngle0Limit=angle, coneAngle1Limit=90))
    assert np.allclose(scene.joints["cone"][0], [math.pi / 2, math.pi])


def test_a_body_of_a_scene_that_is_not_in_use_is_warned_about():
    bodies = [link(name, (0, 0, 0), f"rel physics:simulationOwner = </{name}_scene>") for name in "ab"]
    assert warned(load(prim("PhysicsScene", "a_scene"), *bodies)) == ["/b"]
