"""The limits of the tile compiler and the simulator."""

import pytest

from capped import names

HUGE, DEEP = 1 << 62, 100_000
SMALL = "--max-tensor=1M"


def tile(body):
    return f'tile 1\nkernel "k" (%x: ptr "x") {{\n{body}\nyield\n}}\n'


def ttir(body):
    return f"module {{\ntt.func public @k(%c: i1) {{\n{body}\ntt.return\n}}\n}}\n"


def pipe(body):
    return f'pipe 1\nchip ascend-a2\nkernel "k" (%x: ptr "x") {{\n{body}\n}}\n'


def constant(shape):
    return ttir(f"%t = arith.constant dense<0> : tensor<{shape}xi32>")


def flag(number):
    return pipe(f"core <vector0> {{\nset_flag <MTE3, MTE2, {number}>\n}}")


def located(n):
    return ttir(
        "%t = arith.constant 0 : i32 loc(" + "callsite(" * n + "unknown" + " at unknown)" * n + ")"
    )


# The command, the limit, sizes just past it and far past it, and the text for a size.
TEXTS = {
    "axes": ("compile", 24, 25, DEEP, lambda n: constant("x".join("1" * n))),
    "elements": ("compile", 1 << 24, 1 << 25, HUGE, constant),
    "ir_elements": (
        "compile",
        1 << 24,
        1 << 25,
        HUGE,
        lambda n: tile(f"%t: i32[{n}] = iota <0, 1>"),
    ),
    "regions": ("compile", 100, 101, DEEP, lambda n: ttir("scf.if %c {\n" * n + "}\n" * n)),
    "blocks": ("compile", 200, 201, DEEP, lambda n: tile("if true {\n" * n + "} {\n}\n" * n)),
    "locations": ("compile", 1000, 1001, DEEP, located),
    "slots": ("simulate", 1024, 1025, HUGE, lambda n: pipe(f"%t: i8[1] = buffer <ub, 0, {n}>")),
    "room": (
        "simulate",
        196608,
        1 << 16,
        1 << 24,
        lambda n: pipe(f"%t: f32[{n}] = buffer <ub, 0, 1>"),
    ),
    "flags": ("simulate", 6, 7, 1000, flag),
}

ENDLESS = pipe(f"core <vector0> {{\nfor i64 0, i64 {HUGE}, i64 1 (%i: i64) {{\n}}\n}}")

# The same for flags of `simulate`.
FLAGS = {
    "grid": (2**31 - 1, 2**31, 10**30, "--grid={}"),
    "axes": (32, "x".join("1" * 33), "x".join("1" * 10000), "--arg=x=f32[{}]"),
    "groups": (20, 21, 65535, "--groups={}"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_past_a_limit_is_refused_with_that_limit(refusal, tmp_path, name):
    command, limit, *sizes, text = TEXTS[name]
    for n in sizes:
        (tmp_path / "k").write_text(text(n))
        message = refusal(command, "k", *[SMALL] * (command == "simulate")).split(": ", 2)[-1]
        assert names(message, limit), message


@pytest.mark.parametrize("name", FLAGS)
def test_a_launch_past_a_limit_is_refused_with_that_limit(refusal, tmp_path, name):
    limit, *sizes, word = FLAGS[name]
    (tmp_path / "k").write_text(ENDLESS)
    for n in sizes:
        message = refusal("simulate", "k", SMALL, "--step-limit=1000", word.format(n))
        assert names(message, limit), message


@pytest.mark.parametrize("grid", ["1", "2147483647,2147483647"])
def test_a_launch_ends_at_its_step_limit(refusal, tmp_path, grid):
    (tmp_path / "k").write_text(ENDLESS)
    assert names(refusal("simulate", "k", SMALL, "--step-limit=100000", f"--grid={grid}"), 100000)
