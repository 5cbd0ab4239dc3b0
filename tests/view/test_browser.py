"""The viewer in headless Chromium, which must be on the PATH. The test's own thread steps the scene."""

import io
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from ovphysx import PhysX, TensorType, lab
from ovphysx.usd import describe
from ovphysx.view.recordings import UsdRecording
from ovphysx.view.replay import Replay
from tests import scenes
from tests.robots import Rig, Y, bind_robots
from tests.scenes import DT, G, Scene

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


def pixels(page):
    return np.moveaxis(np.array(Image.open(io.BytesIO(page.screenshot(clip=PICTURE))), int), 2, 0)[:3]


def text(page):
    return page.locator("body").text_content()


def choose(page, now, option):
    page.locator(f'input[value="{now}"]:not([type=hidden])').first.dispatch_event("click")
    page.get_by_role("option", name=option, exact=True).dispatch_event("click")


def green_spot(page):
    """The middle of the green pixels, or None. Viser's logo, which shows while the page loads, has about 100."""
    red, green, blue = pixels(page)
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
        until(lambda: "/arm" in text(page), loop)
        assert physx.step_count == 0
        assert all(
            words in text(page) for words in ("Paused: 0.000 s", "Position (m)", "of the robot /", "shoulder (rad)")
        )
        until(lambda: (pixels(page)[2] > pixels(page)[0] + 80).sum() > 200, loop)  # its mark
        page.mouse.click(20, 540)
        until(lambda: "Click a body" in text(page), loop)

        press(page, "Play")
        until(lambda: "Playing: 0." in text(page) or "Playing: 1." in text(page), loop)
        until(lambda: angle.read()[0, 0] > 0.24, loop)
        press(page, "Pause")
        until(lambda: viewer._playback.paused)
        until(lambda: (green_spot(page) or start)[1] > start[1] + 40, loop)

        steps = physx.step_count
        press(page, "Reset"), press(page, "Step")
        until(lambda: physx.step_count > steps, loop)
        assert physx.step_count == steps + 1
        assert 0 < angle.read()[0, 0] < 0.002
        until(lambda: f"Paused: {DT:.3f} s" in text(page), loop)
        until(lambda: (green_spot(page) or (0, 0)) == pytest.approx(start, abs=3), loop)

        page.get_by_role("slider").press("Home")
        until(lambda: angle.read()[0, 0] == -0.25, loop)
        until(lambda: (green_spot(page) or start)[1] < start[1] - 40, loop)

        spot = until(lambda: settled_spot(page))
        page.mouse.move(*spot), page.mouse.down(), page.mouse.move(spot[0], spot[1] + 250, steps=3)
        until(lambda: angle.read()[0, 0] > 0, loop)
        page.mouse.up()
        assert physx.step_count == steps + 1

        page.close()
        until(lambda: not physx._stepper.post_step)


def test_a_recording_is_replayed(page):
    scene = Scene(ground=False)
    scene.body("ball", scenes.sphere(0.5))
    paint_green(stage := scene.stage)
    (move,) = (prim.GetAttribute("xformOp:translate") for prim in stage.Traverse() if prim.GetName() == "ball")
    for code in range(25):
        move.Set((0, 0, -code / 60), code)
    stage.SetEndTimeCode(24)
    replay = Replay(UsdRecording(stage, describe(stage)), "127.0.0.1", 0)
    try:
        page.goto(replay.page.url)
        start = until(lambda: settled_spot(page))
        press(page, "Step")
        until(lambda: "Paused: 0.042 sFrame 1 of 0 to 24" in text(page), replay.advance)
        page.get_by_role("slider").press("End")
        until(lambda: (green_spot(page) or start)[1] > start[1] + 40, replay.advance)
        press(page, "Reset")
        until(lambda: (green_spot(page) or (0, 0)) == pytest.approx(start, abs=3), replay.advance)
    finally:
        replay.page.close()


def is_magenta(red, green, blue):
    return ((red > green + 80) & (blue > green + 80)).sum() > 30


def test_several_worlds_show_their_marks_their_faults_and_one_alone(attach, page):
    scene = Scene()
    scene.body("block", scenes.box(0.2), (0, 0, 0.2), mass=4 / G, attributes={"physxRigidBody:maxContactImpulse": 1.0})
    paint_green(scene.stage)
    with pytest.warns(match="maxContactImpulse"):
        physx = scene.simulate(4)
    with physx:
        physx.step_n_sync(30, DT)
        viewer = attach(physx, paused=True)
        page.goto(viewer.url)
        until(lambda: "Worlds: 4 of 4" in text(page), viewer.update)
        assert "1 warning" in text(page) and "Warnings (1)" in text(page)
        assert [label.text for label in viewer._display._labels.values()] == [f"World {i}" for i in range(4)]

        choose(page, "All", "2")
        until(lambda: "Worlds: 1 of 4" in text(page), viewer.update)
        spot = until(lambda: settled_spot(page), viewer.update)
        assert not is_magenta(*pixels(page))
        press(page, "Centres of mass"), press(page, "Contact forces")
        until(lambda: is_magenta(*pixels(page)), viewer.update)  # which is inside the block
        until(lambda: "An arrow of 0.8 m is " in text(page), viewer.update)
        assert [label.text for label in viewer._overlays._values if label.visible] == 4 * ["1 N"]
        press(page, "Centres of mass"), press(page, "Contact forces")

        page.mouse.click(*spot)
        until(lambda: "World 2, awake" in text(page), viewer.update)
        (pose := scenes.bind(physx, "POSE")).view()[2, :3] += (30, 0, 0)
        viewer.update()
        assert viewer._display.shift[0] + viewer._display.grid.offsets[2, 0] == pytest.approx(-30)
        until(lambda: (settled_spot(page) or (0, 0)) == pytest.approx(spot, abs=3), viewer.update)
        press(page, "Follow")
        until(lambda: not viewer._display._follows.value)
        pose.view()[2, :3] += (0, 0, 30)
        until(lambda: not green_spot(page), viewer.update)
        press(page, "Frame")
        until(lambda: green_spot(page), viewer.update)

        scenes.bind(physx, "VELOCITY").view()[3, 0] = np.nan
        with pytest.warns(match="world 3 turned non-finite"):
            physx.step(DT)
        until(lambda: "World 3: not finite" in text(page), viewer.update)


def test_actuators_keyframes_tendons_and_plots(attach, page):
    with PhysX(device="cpu") as physx:
        physx.add_usd(Path(__file__).parents[2] / "tutorials/finger.xml")
        viewer, controls = attach(physx), physx.create_tensor_binding("/**", tensor_type=TensorType.ACTUATOR_CONTROL)
        page.goto(viewer.url)
        until(lambda: "Actuators" in text(page), viewer.update)
        until(lambda: is_magenta(*pixels(page)), viewer.update)
        page.get_by_role("slider").last.press("End")
        until(lambda: controls.read()[0, -1] == viewer._inspector._sliders[-1]._limits[-1, 1], viewer.update)

        angles = bind_robots(physx, "DOF_POSITION", "/**")
        before = angles.read().copy()
        press(page, "Load keyframe")
        until(lambda: (angles.read() != before).any(), viewer.update)

        choose(page, "None", f"Sensor {controls.sensor_names[0]}")
        until(lambda: page.locator(".uplot").count(), lambda: physx.step(DT))
        assert "time (s)" in text(page)


def test_a_texture_and_a_cameras_picture_are_shown(attach, page, tmp_path):
    Image.new("RGB", (4, 4), (0, 200, 0)).save(tmp_path / "green.png")
    with lab.SimulationManager(lab.SimulationManagerCfg(num_envs=1, device="cpu")) as sim:
        green = lab.MaterialCfg(texture=tmp_path / "green.png")
        sim.add_rigid_object(lab.RigidObjectCfg(uid="box", shape=lab.BoxCfg((1, 1, 1)), material=green))
        sim.add_sensor(lab.CameraCfg(uid="eye", width=8, height=8, offset_pos=(0, 0, 1), look_at=(0, 0, 0)))
        sim.prepare()
        viewer = attach(sim)
        page.goto(viewer.url)
        page.mouse.click(*until(lambda: settled_spot(page)))
        until(lambda: "/box" in text(page), viewer.update)
        choose(page, "None", "eye: color")
        picture = page.locator('img[src^="blob:"]')
        until(lambda: picture.count() and picture.evaluate("it => it.naturalWidth") == 256, viewer.update)
        red, green, _ = Image.open(io.BytesIO(picture.screenshot())).convert("RGB").getpixel((30, 30))
        assert green > 150 > 20 > red
