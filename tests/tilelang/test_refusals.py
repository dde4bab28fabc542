"""What cannot keep its meaning is refused, with the construct and the user's line."""

import re
from pathlib import Path

import pytest
import tilelang.ascend.language as A
import tilelang.language as T

from isotile import UnsupportedError
from isotile.tilelang import Kernel

CASES = {}


def refused(message):
    """For the body of a kernel, whose guilty line ends in `# here`."""

    def register(body):
        CASES[body.__name__] = body, message

    return register


@refused("a thread's index")
def thread_index(x, tile):
    thread = T.get_thread_binding()
    x[0, thread] = 1  # here


@refused("a thread's index")
def thread_loop(x, tile):
    for i in T.thread_binding(16, thread="threadIdx.x"):
        x[0, i] = 1  # here


@refused("an element of tile that one iteration of T.Parallel writes")
def mirror_from_the_end(x, tile):
    for i in T.Parallel(16):
        tile[0, -1 - i] = tile[0, i]  # here


@refused("a slice of x with only one end counted from the back")
def slice_from_the_back(x, tile):
    T.fill(x[0, -3:], 1)  # here


@refused("a slice of x with only one end counted from the back")
def slice_to_the_back(x, tile):
    T.fill(x[0, 1:-1], 1)  # here


@refused("int32 has no infinity")
def integer_infinity(x, tile):
    x[0, 0] = T.cast(x[0, 1], "int32") < T.infinity("int32")  # here


@refused("a sum or difference of booleans")
def boolean_sum(x, tile):
    x[0, 0] = (x[0, 1] > 0) + (x[0, 2] > 0)  # here


@refused("an element of tile that one iteration of T.Parallel writes")
def neighbour(x, tile):
    for i in T.Parallel(15):
        tile[0, i + 1] = tile[0, i]  # here


@refused("an element of x that .* a different j")
def sum_into_one_element(x, tile):
    for i, j in T.Parallel(16, 16):
        x[i, 0] += tile[i, j]  # here


@refused("an element of tile")
def transposition_in_place(x, tile):
    for i, j in T.Parallel(16, 16):
        tile[i, j] = tile[j, i]  # here


@refused("an element of tile")
def dependence_through_a_serial_loop(x, tile):
    for i in T.Parallel(8):
        for k in T.serial(2):
            tile[0, i + k] += 1  # here


@refused("an element of tile")
def dependence_through_a_view(x, tile):
    flat = T.reshape(tile, (256,))
    for i in T.Parallel(16):
        tile[i, 0] = flat[i + 1]  # here


@refused("an element of x")
def colliding_stores(x, tile):
    for i in T.Parallel(16):
        x[0, i // 2] = tile[0, i]  # here


@refused("an element of x")
def histogram_without_atomics(x, tile):
    for i in T.Parallel(16):
        x[0, T.cast(tile[0, i], "int32")] += 1  # here


@refused("total is carried from one iteration")
def carried_variable(x, tile):
    total = T.alloc_var("float32", 0)
    for i in T.Parallel(16):  # here
        total += tile[0, i]
        x[0, i] = total


@refused("last is set in T.Parallel and read after it")
def escaping_variable(x, tile):
    last = T.alloc_var("float32")
    for i in T.Parallel(16):  # here
        last = tile[0, i]
    x[0, 0] = last


@refused("T.atomic_add outside T.Parallel")
def atomic_of_all_threads(x, tile):
    T.atomic_add(x[0, 0], 1)  # here


@refused("break and continue")
def break_in_parallel(x, tile):
    for i in T.Parallel(16):
        if x[0, i] > 0:
            break  # here


@refused("T.warp_reduce_sum")
def warp_reduction(x, tile):
    x[0, 0] = T.warp_reduce_sum(x[0, 1])  # here


@refused("the external function mine")
def external_call(x, tile):
    T.call_extern("handle", "mine", x[0, 0])  # here


@refused(r"warp specialisation \(T.ws\)|a thread's index")
def warp_specialisation(x, tile):
    with T.ws(0):  # here
        T.clear(x)


@refused("barrier, a buffer in shared.barrier")
def memory_barrier(x, tile):
    barrier = T.alloc_barrier(128)  # here
    T.barrier_arrive(barrier)


@refused("the type float4_e2m1fn")
def narrow_type(x, tile):
    T.alloc_shared((16,), "float4_e2m1fn")  # here


@refused('T.ieee_add with the rounding "rz"')
def directed_rounding(x, tile):
    x[0, 0] = T.ieee_add(x[0, 1], x[0, 2], "rz")  # here


@refused("T.dual_copy")
def dual_copy(x, tile):
    half = A.alloc_shared((8, 16), "float32")
    A.dual_copy(half, x)  # here


@refused("T.reduce inside T.Parallel")
def operator_that_is_a_macro_of_tilelang(x, tile):
    rows, sums = T.alloc_fragment((16, 16), "float32"), T.alloc_fragment((16,), "float32")
    for _ in T.Parallel(1):
        T.reduce_sum(rows, sums)  # here


@pytest.mark.parametrize("name", CASES)
def test_refusal_names_the_construct_and_its_line(name):
    body, message = CASES[name]
    macro = T.macro(body)

    @T.prim_func
    def kernel(x: T.Tensor((16, 16), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((16, 16), "float32")
            T.copy(x, tile)
            macro(x, tile)
            T.copy(tile[0, :], x[1, :])

    lines = Path(__file__).read_text().splitlines()
    line = next(i for i in range(body.__code__.co_firstlineno, 999) if lines[i].endswith("# here"))
    with pytest.raises(UnsupportedError) as caught:
        Kernel(kernel)
    assert re.match(f"{re.escape(__file__)}:{line + 1}: ({message})", str(caught.value))
    assert str(caught.value).endswith(lines[line].strip())


def test_work_outside_a_kernel_is_refused():
    @T.prim_func
    def kernel(x: T.Tensor((4,), "float32")):
        x[0] = 1

    with pytest.raises(UnsupportedError, match=r"not supported outside T.Kernel\n +x\[0\] = 1"):
        Kernel(kernel)


def test_parameters_with_one_annotation_are_refused():
    Row = T.Tensor((4,), "float32")

    @T.prim_func
    def kernel(x: Row, y: Row):
        with T.Kernel(1):
            T.copy(x, y)

    with pytest.raises(UnsupportedError, match="share one T.Tensor"):
        Kernel(kernel)
