"""The simulator's page, opened from a file."""

import json
import re

import pytest

from reported_programs import EXP, HOSTILE, RACY, SQUARE, line_of, with_hostile_names
from serving import wait_until

# The middle of the first run of at least four pixels in the colour that a CSS variable names.
FIND_COLOUR = """
const canvas = document.querySelector("canvas"), {width, height} = canvas;
canvas.scrollIntoView({block: "center"});
await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
const copy = new OffscreenCanvas(width, height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const pixels = new DataView(copy.getImageData(0, 0, width, height).data.buffer);
const colour = getComputedStyle(canvas).getPropertyValue(arguments[0]);
const wanted = parseInt(colour.slice(1) + "ff", 16);
const box = canvas.getBoundingClientRect();
for (let i = 0, run = 0; i < width * height; i++) {
  run = pixels.getUint32(4 * i) === wanted ? run + 1 : 0;
  if (run === 4) return {x: box.x + (i % width) - 2, y: box.y + Math.floor(i / width) + 4};
}
"""


@pytest.fixture
def show(isotile, page, tmp_path):
    """Opens a program's page, and gives its JSON report."""

    def run(program, *flags, status=0):
        path = tmp_path / "report.html"
        done = isotile(
            "simulate", "-", "--json", "--report", path, *flags, stdin=program, status=status
        )
        page.open(path.as_uri())
        return json.loads(done.stdout)

    return run


@pytest.fixture
def emulate(page):
    yield lambda command, **params: page.devtools(f"Emulation.{command}", **params)
    page.devtools("Emulation.clearDeviceMetricsOverride")
    page.devtools("Emulation.setEmulatedMedia", features=[])


def mouse(page, action, place, **more):
    page.devtools("Input.dispatchMouseEvent", type=f"mouse{action}", **place, **more)


def shown_cycles(page):
    page.run(
        "await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
    )
    return [int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", page.wait("#shown", "Cycles"))]


def test_the_page_shows_the_report_and_fetches_nothing(page, show):
    report = show(SQUARE, "--target=ascend-950")
    assert page.texts("h1") == ["square"] and page.texts("#findings") == []
    assert "Modelled time" in page.wait("#figures", f"{report['microseconds']:.4g} µs")
    assert page.texts("#bottleneck") == [report["bottleneck"]["text"]]
    busy = [int(text[:-1]) for text in page.texts("#utilisation td:nth-child(3)")]
    assert busy == pytest.approx([100 * n for n in report["utilisation"].values()], abs=0.5)
    assert report["costliest"][0]["instruction"] in page.texts("#costliest tbody tr")[0]
    assert len(page.texts(".slot")) == sum(buffer["slots"] for buffer in report["buffers"])
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_a_span_tells_its_instruction_line_and_flags(page, show):
    show(EXP, "--arg=n_tiles=4")
    place = page.run(FIND_COLOUR, "--vector")
    mouse(page, "Moved", place)
    tip = page.wait("#tip", f"standard input:{line_of(EXP, 'math')}")
    assert "Takes flag 0 from vector0 MTE2" in tip and "Sets flag 0 for vector0 MTE3" in tip
    for action in "Pressed", "Released":
        mouse(page, action, place, button="left", clickCount=1)
    page.wait("#selection", "4 runs")
    assert page.run(FIND_COLOUR, "--load") is None  # the other instructions are dimmed


def test_the_timeline_zooms_and_pans(page, show):
    report = show(EXP, "--arg=n_tiles=40")
    end = round(report["cycles"])
    assert shown_cycles(page) == [0, end]
    page.click("#zoom-in")
    assert shown_cycles(page) == pytest.approx([end / 4, 3 * end / 4], abs=1)
    page.type("canvas", "d" * 20)
    assert shown_cycles(page) == pytest.approx([end / 2, end], abs=1)
    place = page.run(FIND_COLOUR, "--vector")
    further = {**place, "x": place["x"] + 100}
    for action, where in ("Pressed", place), ("Moved", further), ("Released", further):
        mouse(page, action, where, button="left", clickCount=1)
    start, stop = shown_cycles(page)
    assert start < 0.48 * end and stop - start == pytest.approx(end / 2, abs=2)
    mouse(page, "Wheel", place, deltaX=0, deltaY=-100, modifiers=2)
    wait_until(lambda: shown_cycles(page)[1] < stop, lambda: "the wheel to zoom")
    page.click("#zoom-all")
    assert shown_cycles(page) == [0, end]


def test_each_group_has_its_own_timeline(page, show):
    show(EXP.replace("for i64 0,", "for %skipped,"), "--arg=n_tiles=4", "--grid=2")
    assert page.texts("#group") and page.run(FIND_COLOUR, "--vector")
    page.click("#group option")  # the last group, which makes no trips
    assert page.run(FIND_COLOUR, "--vector") is None


def test_a_finding_shows_its_lines_and_its_moment(page, show):
    report = show(RACY, "--arg=n_tiles=4", status=1)
    assert page.texts("#findings p") == [finding["message"] for finding in report["findings"]]
    assert f"standard input:{line_of(RACY, 'load_block')}" in page.wait(".place", "load_block")
    page.click("#findings button")
    assert page.run(FIND_COLOUR, "--danger")


def test_buffers_lie_at_their_addresses_and_overlaps_below_each_other(page, show):
    more = "%a: f32[8192] = buffer <ub, 1024, 1>\n%b: f32[8192] = buffer <ub, 98304, 2>\n"
    show(EXP.replace("  core <", more + "  core <"), "--arg=n_tiles=1")
    script = """
    const map = document.querySelector(".map"); map.scrollIntoView({block: "center"});
    return [map, ...map.querySelectorAll(".slot")].map((one) => one.getBoundingClientRect());
    """
    whole, _, _, b0, b1, a = page.run(script)
    shares = [(box["x"] - whole["x"]) / whole["width"] for box in (a, b0, b1)]
    assert (
        shares == pytest.approx([1 / 192, 1 / 2, 2 / 3], abs=0.002) and a["y"] > b0["y"] == b1["y"]
    )
    mouse(page, "Moved", {"x": a["x"] + 20, "y": a["y"] + 5})
    page.wait("#tip", f"Shares bytes with standard input:{line_of(EXP, 'buffer')}")


def test_a_buffer_that_overflows_is_drawn_past_the_limit(page, show):
    show(EXP.replace("<ub, 0, 2>", f"<ub, {191 * 1024}, 2>"), status=1)
    assert page.wait("#findings", "overflow") and page.wait(".memory", "193 KiB of 192 KiB")
    assert page.texts(".limit") and page.texts("#findings button") == []


def test_names_stay_text(page, show):
    show(with_hostile_names(RACY), status=1)
    assert page.get("h1", "textContent") == HOSTILE
    assert f"{HOSTILE}:7" in page.get("#findings", "textContent")
    assert page.run("return [document.images.length, document.scripts.length]") == [0, 3]


def test_a_narrow_dark_window_needs_no_sideways_scrolling(page, show, emulate):
    emulate("setDeviceMetricsOverride", width=340, height=700, deviceScaleFactor=1, mobile=False)
    show(with_hostile_names(EXP), "--arg=n_tiles=3")
    light = page.run("return getComputedStyle(document.body).backgroundColor")
    emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    assert page.run("return getComputedStyle(document.body).backgroundColor") != light
    assert page.run(FIND_COLOUR, "--vector")
    page.click("summary")
    assert page.run("return document.documentElement.scrollWidth") <= 340


def test_an_empty_grid_has_a_page(page, show):
    show(EXP, "--grid=0")
    assert page.texts("canvas") == [] and page.wait("#figures", "no pipe worked")


def test_a_long_run_is_cut_and_still_drawn(page, show):
    report = show(EXP, "--timing-only", "--arg=n_tiles=8000", "--grid=20")
    assert page.texts("#cut") and "Zoom in to see flags" in page.wait("#shown")
    assert 0 < shown_cycles(page)[1] < report["cycles"]
