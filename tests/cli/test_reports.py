"""The simulator's text, JSON and trace. tests/page has the tests of its page."""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise
from operator import itemgetter
from pathlib import Path

import pytest

from reported_programs import EXP, HOSTILE, RACY, SQUARE, line_of, with_hostile_names

MANUAL = Path(__file__).parents[2] / "docs" / "pipe-reports.md"


@pytest.fixture
def simulate(isotile, tmp_path):
    """Gives the JSON report, and the trace's events by their phase."""

    def run(program, *flags, status=0):
        flags = "--json", "--trace", tmp_path / "trace.json", *flags
        done = isotile("simulate", "-", *flags, stdin=program, status=status)
        events = defaultdict(list)
        for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
            events[event["ph"]].append(event)
        return json.loads(done.stdout), events

    return run


def thread_names(events):
    named = [event for event in events["M"] if event["name"] == "thread_name"]
    return {event["tid"]: event["args"]["name"] for event in named}


def nanoseconds(event, key="ts"):
    return round(1000 * event[key])


def test_the_figures_are_those_of_the_program(simulate):
    report, _ = simulate(EXP, "--arg=n_tiles=5", "--grid=3")
    assert (report["version"], report["modelled"], report["findings"]) == (1, True, [])
    assert (report["kernel"], report["chip"], report["grid"]) == ("exp", "ascend-a2", [3, 1, 1])
    assert report["gm_bytes"] + report["l2_bytes"] == 2 * 3 * 5 * 1024
    running = report["cycles"] / report["clock_ghz"] / 1000
    assert report["microseconds"] == pytest.approx(report["launch_microseconds"] + running)
    assert [(core["group"], core["core"]) for core in report["cores"]] == [
        (group, "vector0") for group in range(3)
    ]
    assert report["memories"]["ub"] == {"used_bytes": 2048, "capacity_bytes": 192 * 1024}
    (buffer,) = report["buffers"]
    assert (buffer["address"], buffer["slot_bytes"], buffer["slots"]) == (0, 1024, 2)
    costliest = report["costliest"]
    assert {(one["pipe"], one["runs"], one["place"]["line"]) for one in costliest} == {
        (pipe, 15, line_of(EXP, words))
        for pipe, words in [("MTE2", "load_block"), ("V", "math"), ("MTE3", "store_block")]
    }
    assert all(a["cycles"] >= b["cycles"] for a, b in pairwise(costliest))


def test_utilisation_is_the_share_that_the_trace_shows(simulate):
    report, events = simulate(EXP, "--arg=n_tiles=40", "--grid=3")
    pipes, cycles = thread_names(events), Counter()
    for event in events["X"]:
        cycles[event["cat"], pipes[event["tid"]]] += event["dur"] * 1000 * report["clock_ghz"]
    for pipe in "MTE2", "V", "MTE3":
        for key, category in ("utilisation", "work"), ("waiting", "wait"):
            share = cycles[category, pipe] / 3 / report["cycles"]
            assert report[key][f"vector.{pipe}"] == pytest.approx(share, abs=0.01)
    assert report["utilisation"]["cube.M"] == 0


def test_a_pipes_slices_follow_each_other_and_flows_join_slices(simulate):
    _, events = simulate(EXP, "--arg=n_tiles=5")
    pipes = thread_names(events)
    for thread in pipes:
        slices = [one for one in events["X"] if one["tid"] == thread and one["cat"] != "flag"]
        for a, b in pairwise(slices):
            assert nanoseconds(a) + nanoseconds(a, "dur") <= nanoseconds(b)
    starts = {(one["tid"], one["ts"]) for one in events["X"]}
    flows = list(zip(*(sorted(events[phase], key=itemgetter("id")) for phase in "sf"), strict=True))
    for start, end in flows:
        assert start["id"] == end["id"] and start["ts"] <= end["ts"]
        assert {(start["tid"], start["ts"]), (end["tid"], end["ts"])} <= starts
    assert Counter((pipes[start["tid"]], pipes[end["tid"]]) for start, end in flows) == {
        ("MTE2", "V"): 5,
        ("V", "MTE3"): 5,
        ("MTE3", "MTE2"): 7,
    }


def test_the_trace_has_each_core_and_the_kernels_source_lines(simulate):
    report, events = simulate(SQUARE, "--target=ascend-950")
    processes = [one["args"]["name"] for one in events["M"] if one["name"] == "process_name"]
    assert processes[1:] == [f"group 00 {core['core']} (modelled)" for core in report["cores"]]
    pipes = thread_names(events)
    dots = [one for one in events["X"] if one["name"].startswith("dot")]
    assert {(pipes[one["tid"]], one["args"]["source"]) for one in dots} == {("M", "square.py:5")}


def test_a_finding_has_its_places_and_its_moment(simulate):
    report, events = simulate(RACY, "--arg=n_tiles=1", status=1)
    finding = report["findings"][0]
    lines = {place["line"] for place in finding["places"]}
    assert (finding["fault"], lines) == ("race", {line_of(RACY, "load_b"), line_of(RACY, "math")})
    assert (events["i"][0]["name"], events["i"][0]["args"]) == (
        "race",
        {"message": finding["message"]},
    )


def test_the_bottleneck_follows_the_program(isotile):
    def bottleneck(program, *flags):
        done = isotile("simulate", "-", "--json", "--timing-only", *flags, stdin=program)
        found = json.loads(done.stdout)["bottleneck"]
        return found["kind"], found["pipe"]

    exp = '      V %tile[%i] <- math %tile[%i] "exp"\n'
    heavy = EXP.replace(exp, 20 * exp)
    serial = EXP.replace(", 0, 2>\n", ", 0, 1>\n")
    wide = EXP.replace("256", "16384").replace("<1024>", "<65536>").replace(exp, "")
    uneven = heavy.replace("for i64 0,", "for %skipped,")
    assert bottleneck(EXP, "--arg=n_tiles=1")[0] == "launch"
    assert bottleneck(heavy) == ("pipe", "vector.V")
    assert bottleneck(serial)[0] == "waiting"
    assert bottleneck(wide, "--grid=20", "--arg=n_tiles=64")[0] == "bandwidth"
    assert bottleneck(uneven, "--grid=4") == ("imbalance", "vector.V")


def test_the_text_is_short_and_says_that_times_are_modelled(isotile, simulate):
    text = isotile("simulate", "-", stdin=EXP).stdout
    report, _ = simulate(EXP)
    assert f"{report['microseconds']:.2f} us, modelled" in text
    assert report["bottleneck"]["text"] in text and len(text.splitlines()) < 20


def test_an_empty_grid_has_a_report(simulate):
    report, events = simulate(EXP, "--grid=0")
    assert (report["cycles"], report["cores"], events["X"]) == (0, [], [])
    assert set(report["utilisation"].values()) == {0}


def test_names_stay_text(isotile, simulate):
    program = with_hostile_names(RACY)
    report, events = simulate(program, status=1)
    assert report["kernel"] == report["buffers"][0]["place"]["file"] == HOSTILE
    report, events = simulate(with_hostile_names(EXP), "--arg=n_tiles=1")
    assert f"{HOSTILE}:7" in [one.get("args", {}).get("source") for one in events["X"]]
    for line in isotile("simulate", "-", stdin=program, status=1).stdout.split("\n")[:-1]:
        assert line.isprintable() and re.match(r"[a-z ]{12}\S", line)


def test_the_manual_has_every_member(simulate):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    report, _ = simulate(RACY, "--arg=n_tiles=3", status=1)
    assert keys(report) <= set(re.findall(r"`([\w.]+)`", MANUAL.read_text()))
