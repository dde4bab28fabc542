"""`isotile simulate`: its arguments, tensors and exit status, and `compile` for Ascend."""

import io
import json
import struct
from pathlib import Path

import numpy as np
import pytest

from reported_programs import EXP, RACY, SQUARE

STORE = """\
tile 1
kernel "store" (%out: ptr "out", %value: TYPE) {
  store %out, true, %value
  yield
}
"""


@pytest.fixture
def simulate(isotile):
    def run(program, *flags, status=0):
        return isotile("simulate", "-", *flags, stdin=program, status=status)

    return run


@pytest.fixture
def result(simulate, tmp_path):
    """The first tensor after the run."""

    def run(program, *flags):
        simulate(program, "--save", f"0={tmp_path}/result.npy", *flags)
        return np.load(tmp_path / "result.npy")

    return run


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_a_tensor_comes_from_numpy_and_goes_back(result, tmp_path, version):
    x = np.linspace(-3, 3, 6 * 256, dtype=np.float32).reshape(2, 3, 256)
    (tmp_path / "a=b.npy").write_bytes(npy_bytes(x, version))
    y = result(EXP, "--arg", f"x={tmp_path}/a=b.npy", "--arg=n_tiles=3", "--grid=2")
    np.testing.assert_allclose(y, np.exp(x), rtol=1e-6, strict=True)


def test_zeros_have_a_shape_or_grow_as_far_as_the_kernel_reaches(result):
    expected = np.float32([[1] * 256, [1] * 256, [0] * 256])
    np.testing.assert_equal(result(EXP, "--arg=x=f32[3x256]", "--arg=1=2"), expected, strict=True)
    assert result(EXP, "--arg=n_tiles=2").tobytes() == expected[:2].tobytes()
    assert result(EXP).shape == (256 * 1024,)
    assert result(EXP, "--grid=0").shape == (0,)


@pytest.mark.parametrize("flag", ["--arg=x=f32[1023]", "--max-tensor=4095"])
def test_an_access_past_a_tensor_is_a_finding(simulate, flag):
    assert "out of bounds" in simulate(EXP, "--arg=n_tiles=4", flag, status=1).stderr
    simulate(EXP, "--arg=n_tiles=3", flag)


@pytest.mark.parametrize(
    "type, text, expected",
    [
        ("i8", None, b"\1"),
        ("i8", "True", b"\1"),
        ("i8", "-128", struct.pack("b", -128)),
        ("i16", "65535", struct.pack("H", 65535)),
        ("i32", None, struct.pack("i", 256)),
        ("i32", "010", struct.pack("i", 10)),
        ("i64", str(-(2**63)), struct.pack("q", -(2**63))),
        ("f16", "1.00048828126", struct.pack("e", 1.00048828126)),  # f32 would make it a tie
        ("bf16", "-2.5", struct.pack("f", -2.5)[2:]),
        ("f32", None, struct.pack("f", 1)),
        ("f32", "0x40490fdb", struct.pack("f", np.pi)),
        ("f64", "1e-300", struct.pack("d", 1e-300)),
    ],
)
def test_a_scalar_arrives_with_its_bits(result, type, text, expected):
    flags = [f"--arg=1={text}"] if text else []
    assert result(STORE.replace("TYPE", type), "--target=ascend-950", *flags).tobytes() == expected


def test_defaults_are_noted(simulate):
    assert simulate(EXP).stderr == "Without an --arg: n_tiles=256\n"
    assert simulate(EXP, "--arg=n_tiles=1").stderr == ""


@pytest.mark.parametrize("chip", ["ascend-a2", "ascend-950"])
def test_a_kernel_runs_the_same_from_its_source_and_from_its_file(
    isotile, simulate, result, tmp_path, chip
):
    x = np.random.default_rng(0).normal(0, 0.3, (32, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    program = isotile("compile", "-", "--target", chip, stdin=SQUARE).stdout
    assert program.startswith(f"pipe 1\nchip {chip}\n")
    y = result(program, f"--arg=x={tmp_path}/x.npy")
    np.testing.assert_allclose(y, np.exp(x @ x), rtol=1e-5)
    reports = simulate(program, "--json"), simulate(SQUARE, "--target", chip, "--json")
    assert len({json.loads(report.stdout)["cycles"] for report in reports}) == 1


@pytest.mark.parametrize("flag", ["--slots=1", "--vector-mode=simt", "--disable=split"])
def test_the_compilers_flags_reach_it(isotile, flag):
    command = "compile", "-", "--target=ascend-950"
    assert isotile(*command, flag, stdin=SQUARE).stdout != isotile(*command, stdin=SQUARE).stdout


def test_a_finding_fails_but_leaves_the_reports(simulate, tmp_path):
    outputs = [f"--trace={tmp_path}/t.json", f"--report={tmp_path}/r.html"]
    done = simulate(RACY, "--arg=n_tiles=2", *outputs, f"--save=x={tmp_path}/x.npy", status=1)
    assert "race" in done.stdout and "race" in done.stderr and done.stderr.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.html", "t.json"]


def test_the_simulators_flags_reach_it(simulate):
    def report(program, *flags, status=0):
        return json.loads(simulate(program, "--json", *flags, status=status).stdout)

    assert report(RACY, "--timing-only", "--arg=n_tiles=1")["timing_only"]
    assert report(EXP, "--step-limit=50", status=1)["findings"][0]["fault"] == "step limit"
    few = report(EXP, "--grid=5,2x3", "--groups=4", "--arg=n_tiles=1")
    assert (few["grid"], few["groups"]) == ([5, 2, 3], 4)


def test_what_a_kernel_prints_stays_out_of_the_json(simulate):
    speech = 'print i32 0, i32 0, i32 0, %value <1> "n"'
    program = STORE.replace("TYPE", "i32").replace("store %out, true, %value", speech)
    assert "256" in simulate(program, "--target=ascend-a2").stdout.splitlines()[0]
    done = simulate(program, "--target=ascend-a2", "--json", "--arg=1=77")
    assert json.loads(done.stdout)["findings"] == [] and "77" in done.stderr


@pytest.mark.parametrize(
    "program, line, words",
    [
        (EXP, "--arg n=1", 'no parameter "n"; it has x, n_tiles'),
        (EXP, "--arg 2=1", 'no parameter "2"'),
        (EXP, "--arg n_tiles", "takes NAME=VALUE"),
        (EXP, "--arg n_tiles=1.5", "--arg n_tiles: an i64 takes a whole number"),
        (EXP, f"--arg n_tiles={2**64}", "that fits it"),
        (EXP, "--arg x=0", "a .npy file or zeros such as"),
        (EXP, "--arg x=f33[4]", "the types are"),
        (EXP, "--arg x=f32[4x]", "zeros such as"),
        (EXP, f"--arg x=f32[{2**40}x{2**40}]", "too large"),
        (EXP, "--save n_tiles=n.npy", "not a pointer"),
        (EXP, "--save x=x.npy --timing-only", "does not go with"),
        (EXP, "--grid 1,2,3,4", "one to three"),
        (EXP, "--grid 4,", "one to three"),
        (EXP, f"--grid {2**31}", "below 2^31"),
        (EXP, "--groups 0", "from 1"),
        (EXP, "--groups 21", "20"),
        (EXP, "--trace a --report a", "two outputs"),
        (EXP, "--report -", "give a file"),
        (EXP, "--target ascend-950", "is a pipe program for ascend-a2"),
        (EXP, "--slots 3", "--slots applies only to compiling"),
        (SQUARE, "", "add a --target"),
        (SQUARE, "--target cpu", "ascend-a2, ascend-a3 or ascend-950"),
        (SQUARE, "--target ascend-a2 --disable plan", "cannot be disabled"),
        (STORE.replace("TYPE", "f32"), "--target ascend-a2 --arg 1=0,5", "such as 0.125"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_wrong_usage_gets_one_line_and_status_2(simulate, program, line, words):
    done = simulate(program, *line.split(), status=2)
    assert done.stdout == "" and words in done.stderr.splitlines()[-1]


def test_compile_refuses_what_suits_only_the_other_targets(isotile, tmp_path):
    def refusal(*flags, program=SQUARE, status=2):
        return isotile("compile", "-", *flags, stdin=program, status=status).stderr

    assert "--reassociate needs an Ascend target" in refusal("--reassociate")
    assert "not a .so file" in refusal("--target=ascend-a2", "-o", tmp_path / "k.so")
    assert "no machine code" in refusal("-o", tmp_path / "k.so", program=EXP, status=1)
    assert 'no pass "borrow"' in refusal("--target=ascend-a2", "--dump-after=borrow")


def test_no_output_replaces_an_input(isotile, tmp_path):
    program, x = tmp_path / "exp.pipe", tmp_path / "x.npy"
    program.write_text(EXP)
    np.save(x, np.zeros(256, np.float32))
    for flag in f"--trace={program}", f"--save=x={x}":
        assert "replace" in isotile("simulate", program, f"--arg=x={x}", flag, status=2).stderr


@pytest.mark.parametrize(
    "content, words",
    [
        (b"1,2,3\n", "no .npy file"),
        (npy_bytes(np.zeros(8))[:40], "ends within its header"),
        (npy_bytes(np.zeros(8))[:-1], "do not match its shape"),
        (npy_bytes(np.zeros(8)).replace(b"(8,)", b"(-8)"), "damaged header"),
        (npy_bytes(np.zeros(8, ">f4")), "big-endian"),
        (npy_bytes(np.zeros((2, 4)).T), "column-major"),
        (npy_bytes(np.zeros(8, "f4, i4")), "plain numbers"),
        (npy_bytes(np.array([None])), "plain numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_would_be_misread_is_refused(simulate, tmp_path, content, words):
    (tmp_path / "x.npy").write_bytes(content)
    assert words in simulate(EXP, f"--arg=x={tmp_path}/x.npy", status=1).stderr


def test_tile_ir_of_the_first_version_runs_and_a_later_one_is_refused(simulate, result, tmp_path):
    sample = (Path(__file__).parents[1] / "tile/data/double.tile").read_text()
    np.save(tmp_path / "x.npy", np.arange(8, dtype=np.float32))
    doubled = result(
        sample, "--arg", f"x={tmp_path}/x.npy", "--arg", "n=5", "--target", "ascend-950"
    )
    assert doubled.tolist() == [0, 2, 4, 6, 8, 5, 6, 7]
    refused = simulate(sample.replace("tile 1", "tile 2"), "--target=ascend-950", status=1).stderr
    assert "version 2 of the tile IR, and this isotile reads version 1" in refused
