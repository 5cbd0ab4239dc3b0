"""Films from the command line and of policies, decoded again."""

from contextlib import closing

import av
import gymnasium
import numpy as np
import pytest

from ovphysx import lab
from ovphysx.cli import main
from tests import scenes
from tests.view.test_browser import paint_green


def frames(path):
    with av.open(str(path)) as file:
        assert file.streams.video[0].average_rate == 30
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(video=0)]


def green_places(frame):
    return np.argwhere((frame[..., 1] > frame[..., 0] + 40) & (frame[..., 1] > frame[..., 2] + 40))


@pytest.mark.parametrize(("dt", "steps"), [(1 / 240, 48), (0.1, 2)])
def test_a_film_keeps_time_and_follows_a_fast_body_in_each_world(dt, steps, tmp_path):
    scene = scenes.Scene(ground=False)
    scene.body("ball", scenes.sphere(0.1), attributes={"physics:velocity": (5.0, 0.0, 0.0)})
    paint_green(scene.stage)
    scene.stage.Export(source := str(tmp_path / "s.usda"))
    assert (
        main(["run", source, "--envs", "2", "--dt", str(dt), "--steps", str(steps), "--video", str(tmp_path / "f.mp4")])
        == 0
    )
    film = frames(tmp_path / "f.mp4")
    assert len(film) == 7 and film[0].shape == (360, 960, 3)
    for frame in (film[0], film[-1]):
        for tile in np.split(frame, 2, axis=1):
            assert green_places(tile).mean(axis=0) == pytest.approx((180, 240), abs=90)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.mp4", "s.usda"]


@pytest.mark.parametrize(("name", "cause"), [("f.avi", "must end in .mp4"), ("no/f.mp4", "cannot be written")])
def test_a_bad_name_is_refused(name, cause, tmp_path, capsys):
    assert main(["run", "tutorials/box.usda", "--video", str(tmp_path / name)]) == 1
    assert cause in capsys.readouterr().err


def test_a_filmed_policy_plays_as_it_does_unseen_and_in_its_arenas_colours(tmp_path):
    with closing(gymnasium.make_vec("ovphysx/Cartpole-v0", 1, device="cpu", max_episode_steps=4)) as env:
        env.sim.appearance.set_color("cartpole", (0, 1, 0))
        filmed, plain = (lab.play(env, lambda _: np.zeros((1, 1)), video=video) for video in (tmp_path / "f.mp4", None))
    assert filmed["return"] == plain["return"]
    assert len(green_places(frames(tmp_path / "f.mp4")[-1])) > 1000
