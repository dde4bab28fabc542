"""Small programs whose reports can be worked out by hand."""

# Takes the exponential of n_tiles tiles of 1 KiB in place, in each of the vector cores that run.
EXP = """\
pipe 1
chip ascend-a2
kernel "exp" (%x: ptr "x", %n_tiles: i64 "n_tiles") {
  %tile: f32[256] = buffer <ub, 0, 2>
  core <vector0> {
    set_flag <MTE3, MTE2, 0>
    set_flag <MTE3, MTE2, 1>
    %program: i64 = launch <first>
    %skipped: i64 = mul %program, %n_tiles
    %start: ptr = addptr %x, %skipped <1024>
    for i64 0, %n_tiles, i64 1 (%i: i64) {
      %p: ptr = addptr %start, %i <1024>
      %at: i64 = bitcast %p
      wait_flag %i <MTE3, MTE2, 0, 2>
      MTE2 %tile[%i] <- load_block %at, true, f32 0, i64 4, i64 0, i64 256
      set_flag %i <MTE2, V, 0, 2>
      wait_flag %i <MTE2, V, 0, 2>
      V %tile[%i] <- math %tile[%i] "exp"
      set_flag %i <V, MTE3, 0, 2>
      wait_flag %i <V, MTE3, 0, 2>
      MTE3 store_block %at, true, %tile[%i], i64 4, i64 0, i64 256
      set_flag %i <MTE3, MTE2, 0, 2>
    }
    wait_flag <MTE3, MTE2, 0>
    wait_flag <MTE3, MTE2, 1>
  }
}
"""

# The vector unit does not wait for the load.
RACY = "".join(line for line in EXP.splitlines(True) if "<MTE2, V" not in line)

# The tile IR, for the compiler: x = exp(x times x) for a matrix of 32 x 32.
SQUARE = """\
tile 1
kernel "square" (%x: ptr "x") {
  %at: i32[32, 32] = iota <0, 32, 1> @"square.py"3:5
  %p: ptr[32, 32] = addptr %x, %at <4> @3:5
  %m: f32[32, 32] = load %p, true, f32 0 @4:5
  %product: f32[32, 32] = dot %m, %m, f32 0 @5:5
  %e: f32[32, 32] = math %product "exp" @6:5
  store %p, true, %e @7:5
  yield
}
"""

# As the IR spells it, and as it then reads.
HOSTILE_SOURCE = r"</script><img src=x onerror=alert(1)><!--\22{{report}}%s%n\1B[2J\0A\FF"
HOSTILE = '</script><img src=x onerror=alert(1)><!--"{{report}}%s%n\x1b[2J\n\ufffd'


def line_of(program, words):
    (number,) = [i for i, line in enumerate(program.splitlines(), 1) if words in line]
    return number


def with_hostile_names(program):
    """Of the kernel, and of the source file of its buffer and its exponential."""
    named = f'"{HOSTILE_SOURCE}"'
    program = program.replace('kernel "exp"', f"kernel {named}")
    for words in "<ub, 0, 2>", '%tile[%i] "exp"':
        program = program.replace(words, f"{words} @{named}7:1")
    return program
