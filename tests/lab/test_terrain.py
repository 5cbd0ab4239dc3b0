"""Generated terrain, against its closed forms and as rays see it."""

import numpy as np
import pytest

from ovphysx import PhysXError, lab


def generated(*tiles, **settings):
    return lab.GeneratedTerrainCfg(
        tiles=tiles, **{"levels": 2, "tile_size": 4, "platform_size": 1, "border": 1} | settings
    )


def test_slopes_and_stairs_grow_with_the_level_to_the_size_that_is_given():
    shape = generated(lab.SlopeCfg(slope=0.2), lab.StairsCfg(step_height=-0.1, step_width=0.5))
    assert shape.origins == pytest.approx(np.array([[(-2, -2, 0.15), (-2, 2, -0.15)], [(2, -2, 0.3), (2, 2, -0.3)]]))
    slope, stairs = np.diff(shape.heights[50:66, [30, 70]], axis=0).T
    assert slope == pytest.approx(15 * [0.02])
    assert stairs == pytest.approx(3 * [0, 0, 0, 0, -0.1])


@pytest.mark.parametrize(
    ("tile", "distinct"), [(lab.BoxesCfg(height=0.1, width=0.5), 61), (lab.NoiseCfg(height=0.1), 1401)]
)
def test_uneven_tiles_fill_their_range_around_a_level_platform_and_follow_the_seed(tile, distinct):
    heights = generated(tile).heights
    easy, hard = heights[10:51, 10:51], heights[50:91, 10:51]
    assert 0.045 < abs(easy).max() <= 0.05 and 0.09 < abs(hard).max() <= 0.1
    assert len(np.unique(hard)) == distinct
    assert not (hard[15:26, 15:26].any() or heights[[10, 50, 90]].any() or heights[:, :11].any())
    assert np.array_equal(heights, generated(tile).heights) and not np.array_equal(
        heights, generated(tile, seed=1).heights
    )


def test_rays_find_each_platform_at_its_origin():
    shape = lab.GeneratedTerrainCfg(levels=2, tile_size=3, platform_size=1)
    with lab.SimulationManager(lab.SimulationManagerCfg(device="cpu", ground_plane=False)) as sim:
        sim.add_terrain(lab.TerrainCfg(uid="ground", shape=shape))
        sim.prepare()
        hits = sim.physx.raycast_batch(shape.origins.reshape(-1, 3) + np.array([0.3, -0.3, 2]), [0, 0, -1], 9)
    assert hits.distance[0] == pytest.approx(12 * [2], abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tiles": []}, "must hold tiles"),
        ({"cell_size": 1e-4}, "may have 8,388,608"),
        ({"platform_size": 9}, "below tile_size"),
        ({"levels": 0}, "levels must be at least 1"),
    ],
)
def test_impossible_terrain_is_refused_before_it_is_made(settings, cause):
    with pytest.raises(PhysXError, match=cause):
        lab.GeneratedTerrainCfg(**settings)
