"""The pictures that `ovphysx bench --plot` and `ovphysx train` draw."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from ovphysx.cli.plot import learning_svg, throughput_svg


def drawn(rates, caption="scene"):
    picture = ElementTree.fromstring(throughput_svg(rates, caption))
    dots = picture.findall(".//*[@id='curve']//{*}use")
    points = sorted((float(dot.get("x")), float(dot.get("y"))) for dot in dots)
    return picture, np.array(points), [element.text for element in picture.findall(".//{*}text")]


def size_of(picture):
    return np.array(picture.get("viewBox").split()[2:], float)


def test_both_axes_are_logarithmic_and_the_rates_are_labelled():
    _, points, words = drawn({100: 284_400, 1: 2844, 10: 28_440})
    first, second = np.diff(points, axis=0)
    assert first == pytest.approx(second, abs=0.2)
    assert first[0] > 0 > first[1]
    assert {"2.84k", "28.4k", "284k", "1k", "1M"} <= set(words)


@pytest.mark.parametrize("rates", [{1: 1000.0}, {5: 0.02, 10**6: 3e12}, {1: 999_999, 2: 999_999}])
def test_any_rates_and_caption_fit_the_picture(rates):
    picture, points, words = drawn(rates, "\x01\udcff " + "long " * 100)
    assert len(points) == len(rates)
    assert ((points > 0) & (points < size_of(picture))).all()
    assert max(map(len, words)) < 100


def test_crowded_points_keep_the_label_of_the_largest_batch():
    _, points, words = drawn({1: 5, 4000: 50, 4096: 60})
    assert len(points) == 3
    assert "4,096" in words
    assert "4,000" not in words


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("caption", ["$x^$ and $y$.usda", "<b>&amp;</b>", "机器人.usda"])
def test_a_caption_is_shown_as_it_was_written(caption):
    assert caption in drawn({1: 10}, caption)[2]


@pytest.mark.parametrize("returns", [{32: 0.0}, {32: -0.004, 64: -3e5}, {8192: 30.0, 4e6: 4321.0}])
def test_a_learning_curve_of_any_range_stays_in_its_frame(returns):
    picture = ElementTree.fromstring(learning_svg(returns, "a caption"))
    points = np.array(re.findall(r"[ML] (\S+) (\S+)", picture.find(".//*[@id='curve']/{*}path").get("d")), float)
    frame = picture.find(".//{*}clipPath/{*}rect")
    x, y, width, height = (float(frame.get(name)) for name in ("x", "y", "width", "height"))
    assert len(points) == len(returns)
    assert ((points >= [x, y]) & (points <= [x + width, y + height])).all()


def luminance(colour):
    channels = np.array(list(bytes.fromhex(colour))) / 255
    return np.where(channels < 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ (
        0.2126,
        0.7152,
        0.0722,
    )


@pytest.mark.parametrize("page", ["ffffff", "0d1117"])
def test_every_colour_reads_on_light_and_dark_pages(page):
    colours = re.findall(r"(?:fill|stroke): #(\w{6})", throughput_svg({1: 10, 2: 20}, "scene"))
    assert colours
    for colour in colours:
        darker, lighter = sorted([luminance(colour), luminance(page)])
        assert (lighter + 0.05) / (darker + 0.05) > 4
