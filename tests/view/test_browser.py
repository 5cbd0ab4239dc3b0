"""The viewer in headless Chromium, which must be on the PATH. The test's own thread steps the scene."""

import io
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from ovphysx import PhysX
from ovphysx.usd import describe
from ovphysx.view.replay import Replay
from tests import scenes
from tests.robots import Rig, Y, bind_robots
from tests.scenes import DT, Scene

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

FLAGS = "--disable-quic --disable-background-networking --disable-component-update --enable-unsafe-swiftshader"
PATIENCE = 120  # seconds; drawing in software is slow
PICTURE = {"x": 0, "y": 0, "width": 420, "height": 560}  # beside the panel


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS.split())
        page = browser.new_page(viewport={"width": 800, "height": 560})
        page.set_default_timeout(1000 * PATIENCE)
        yield page
        browser.close()


def press(page, label):
    page.get_by_text(label, exact=True).dispatch_event("click")


def until(condition, work=lambda: None):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        work()
        time.sleep(0.01)
    return result


def green_spot(page):
    """The middle of the green pixels, or None. Viser's logo, which shows while the page loads, has about 100."""
    red, green, blue = np.moveaxis(np.array(Image.open(io.BytesIO(page.screenshot(clip=PICTURE))), int), 2, 0)[:3]
    rows, columns = np.nonzero((green > red + 40) & (green > blue + 40))
    return (columns.mean(), rows.mean()) if len(rows) > 2000 else None


def settled_spot(page):
    """The picture fades in, and the panel takes its place."""
    first, second = green_spot(page), green_spot(page)
    return second if first and second == pytest.approx(first, abs=0.5) else None


def paint_green(stage):
    for prim in stage.Traverse():
        if prim.GetTypeName() in ("Cube", "Sphere"):
            prim.GetAttribute("primvars:displayColor").Set([(0, 0.6, 0)])


class Loop:
    """`pace` would wait for ever while paused, so this asks what it asks, once."""

    def __init__(self, viewer, physx):
        self.viewer, self.physx = viewer, physx

    def __call__(self):
        self.viewer.update()
        if self.viewer._playback._steps or not self.viewer._playback.paused:
            self.viewer.pace(DT)
            self.physx.step(DT)


def test_a_scene_is_drawn_and_obeys_its_buttons_and_sliders(attach, page):
    rig = Rig()
    base, arm = rig.base(), rig.link("arm", (0.5, 0, 0), scenes.box(0.1), inertia=0.01)
    rig.joint("Revolute", "shoulder", base, arm, np.zeros(3), Y, (-0.25, 0.25), damping=5)
    paint_green(rig.stage)
    with PhysX(device="cpu") as physx:
        physx.add_usd(rig.stage)
        viewer, angle = attach(physx, paused=True), bind_robots(physx, "DOF_POSITION")
        loop = Loop(viewer, physx)
        viewer.pace(DT)  # with no browser, it only shows the buttons
        viewer._warnings.show(["<b id='markup'>[a](b)</b>"])
        page.goto(viewer.url)
        start = until(lambda: settled_spot(page))
        assert page.locator("#markup").count() == 0
        assert "<b id='markup'>[a](b)</b>" in page.locator("body").text_content()

        page.mouse.click(*start)
        until(lambda: "/arm" in page.locator("body").text_content(), loop)
        assert physx.step_count == 0

        press(page, "Play")
        until(lambda: angle.read()[0, 0] > 0.24, loop)
        press(page, "Pause")
        until(lambda: viewer._playback.paused)
        until(lambda: (green_spot(page) or start)[1] > start[1] + 40, loop)

        steps = physx.step_count
        press(page, "Reset"), press(page, "Step")
        until(lambda: physx.step_count > steps, loop)
        assert physx.step_count == steps + 1
        assert 0 < angle.read()[0, 0] < 0.002
        until(lambda: (green_spot(page) or (0, 0)) == pytest.approx(start, abs=3), loop)

        page.get_by_role("slider").press("Home")
        until(lambda: angle.read()[0, 0] == -0.25, loop)
        until(lambda: (green_spot(page) or start)[1] < start[1] - 40, loop)

        page.close()
        until(lambda: not physx._stepper.post_step)


def test_a_recording_is_replayed(page):
    scene = Scene(ground=False)
    scene.body("ball", scenes.sphere(0.5))
    paint_green(stage := scene.stage)
    (move,) = (prim.GetAttribute("xformOp:translate") for prim in stage.Traverse() if prim.GetName() == "ball")
    move.Set((0, 0, 0), 0), move.Set((0, 0, -0.4), 24)
    stage.SetEndTimeCode(24)
    replay = Replay(stage, describe(stage), "127.0.0.1", 0)
    try:
        page.goto(replay.page.url)
        start = until(lambda: settled_spot(page))
        page.get_by_role("slider").press("End")
        until(lambda: (green_spot(page) or start)[1] > start[1] + 40, replay.advance)
        press(page, "Reset")
        until(lambda: (green_spot(page) or (0, 0)) == pytest.approx(start, abs=3), replay.advance)
    finally:
        replay.page.close()
