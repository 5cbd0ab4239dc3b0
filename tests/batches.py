"""Scenes of any size, built in the ways that once cost a square of it."""

from pxr import Sdf, UsdPhysics

from tests.robots import snake
from tests.scenes import ENV, Scene, box, sphere


def env(index):
    return f"/World/envs/env_{index}"


def table_top(**settings):
    """A box on a static table, and a ball on the box."""
    scene = Scene()
    scene.collider("table", box(0.4, 0.4, 0.1), (0, 0, 0.1))
    scene.body("box", box(0.1), (0, 0, 0.3), **settings)
    scene.body("ball", sphere(0.05), (0, 0, 0.45), **settings)
    return scene


def robot():
    return snake(4)


def authored_copies(scene, count):
    """With that many environments as prims of the stage."""
    layer = scene.stage.GetRootLayer()
    with Sdf.ChangeBlock():
        for index in range(1, count):
            Sdf.CopySpec(layer, ENV, layer, env(index))
    return scene


def with_group_for_each(scene, count):
    """As Isaac Lab keeps environments apart: each collides only with itself and the ground."""
    ground = UsdPhysics.CollisionGroup.Define(scene.stage, "/World/groups/ground")
    own = UsdPhysics.CollisionGroup.Define(scene.stage, f"{ENV}/group")
    for group, member in ((ground, "/World/ground"), (own, ENV)):
        group.GetCollidersCollectionAPI().CreateIncludesRel().AddTarget(member)
        group.CreateInvertFilteredGroupsAttr(True)
    own.CreateFilteredGroupsRel().SetTargets([own.GetPath(), ground.GetPath()])
    ground.CreateFilteredGroupsRel().SetTargets([f"{env(index)}/group" for index in range(count)])
    return authored_copies(scene, count)


def with_filtered_pair(scene):
    one, other = (scene.stage.GetPrimAtPath(f"{ENV}/{name}") for name in ("box", "ball"))
    UsdPhysics.FilteredPairsAPI.Apply(one).CreateFilteredPairsRel().AddTarget(other.GetPath())
    return scene
