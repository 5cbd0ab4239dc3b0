"""What a stage's joints are attached to."""

from pxr import Usd, UsdPhysics


def jointed_prims(stage: Usd.Stage) -> set[str]:
    """The paths of the prims that a joint names as one of its two bodies."""
    joints = filter(None, map(UsdPhysics.Joint, stage.Traverse(Usd.TraverseInstanceProxies())))
    sides = (side for joint in joints for side in (joint.GetBody0Rel(), joint.GetBody1Rel()))
    return {path.pathString for side in sides for path in side.GetForwardedTargets()}
