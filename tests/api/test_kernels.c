/* Tile kernels as a C program meets them. Their results at large are tested from Python. */
#include "support/unit.h"

#include "base/file.h"
#include "base/util.h"

#include <math.h>
#include <pthread.h>

#define OPTIONS(...) (&(isotile_kernel_options){sizeof(isotile_kernel_options), __VA_ARGS__})
#define ARGS(...) (&(isotile_launch_args){sizeof(isotile_launch_args), __VA_ARGS__})
#define TEXT(string) string, strlen(string)

enum {
    N_THREADS = 3
};

/* Each program adds its number and `bonus` to the count that has its number. */
static const char count[] = "tt.func public @count(%counts: !tt.ptr<i32>, %bonus: i32) {\n"
                            "  %x = tt.get_program_id x : i32\n"
                            "  %y = tt.get_program_id y : i32\n"
                            "  %z = tt.get_program_id z : i32\n"
                            "  %width = tt.get_num_programs x : i32\n"
                            "  %height = tt.get_num_programs y : i32\n"
                            "  %0 = arith.muli %z, %height : i32\n"
                            "  %1 = arith.addi %0, %y : i32\n"
                            "  %2 = arith.muli %1, %width : i32\n"
                            "  %number = arith.addi %2, %x : i32\n"
                            "  %at = tt.addptr %counts, %number : !tt.ptr<i32>, i32\n"
                            "  %more = arith.addi %number, %bonus : i32\n"
                            "  %old = tt.atomic_rmw add, relaxed, gpu, %at, %more "
                            ": (!tt.ptr<i32>, i32) -> i32\n"
                            "  tt.return\n"
                            "}\n";

static isotile_ops *ops;
static isotile_kernel *compiled, *interpreted;

static void require_each_once(const isotile_kernel *kernel, uint32_t x, uint32_t y, uint32_t z) {
    isotile_error err;
    size_t n = (size_t)x * y * z, n_wrong = 0;
    int32_t *counts = calloc(n + 1, sizeof *counts);
    require(counts);
    const uint64_t arguments[] = {(uintptr_t)counts, 1};
    isotile_status status = isotile_kernel_launch(ops, kernel, ARGS({x, y, z}, arguments, 2), &err);
    for (size_t i = 0; i <= n; i++)
        n_wrong += (size_t)counts[i] != (i < n ? i + 1 : 0);
    free(counts);
    require_ok(status);
    require(n_wrong == 0);
}

TEST(each_program_of_a_grid_runs_once) {
    static const uint32_t grids[][3] = {{0, 1, 1},     {5, 1, 0}, {1, 1, 1}, {N_THREADS + 1, 1, 1},
                                        {70000, 1, 1}, {7, 5, 3}, {1, 1, 50}};
    isotile_error err;
    isotile_kernel *looped;
    require_ok(isotile_kernel_compile(
        TEXT(count), OPTIONS(.target = "interpreter", .last_pass = "borrow"), &looped, &err));
    const isotile_kernel *kernels[] = {compiled, interpreted, looped};
    for (size_t k = 0; k < COUNT_OF(kernels); k++)
        for (size_t i = 0; i < COUNT_OF(grids); i++)
            require_each_once(kernels[k], grids[i][0], grids[i][1], grids[i][2]);
    isotile_kernel_close(looped);
}

/* Each program waits until it has the turn, and passes that on. The limit only ends a deadlock. */
static const char relay[] = "tile 1\n"
                            "kernel \"relay\" (%turn: ptr) {\n"
                            "  %id: i32 = launch <id_x>\n"
                            "  %seen: i32 = atomic %turn, true, %id, i64 30000000000 <poll>\n"
                            "  %is_due: i1 = eq %seen, %id\n"
                            "  assert %id, i32 0, i32 0, %is_due \"the turn never came\"\n"
                            "  %old: i32 = atomic %turn, true, i32 1, i32 1 <add>\n"
                            "  yield\n"
                            "}\n";

/* In launches that follow each other closely, a thread is often still looking for the last one's
 * work as the next begins. */
TEST(a_program_may_wait_for_an_earlier_one) {
    isotile_error err;
    isotile_ops *many;
    isotile_kernel *kernel, *idler;
    require_ok(isotile_ops_open(&(isotile_ops_options){sizeof(isotile_ops_options), .n_threads = 4},
                                &many, &err));
    require_ok(
        isotile_kernel_compile(TEXT(relay), OPTIONS(.target = "interpreter"), &kernel, &err));
    require_ok(isotile_kernel_compile(TEXT("tt.func @idle() {\n}\n"),
                                      OPTIONS(.target = "interpreter"), &idler, &err));
    for (size_t round = 0; round < 1000; round++) {
        for (size_t i = 0; i < 100; i++)
            require_ok(isotile_kernel_launch(many, idler, ARGS({8, 1, 1}), &err));
        int32_t turn = 0;
        const uint64_t arguments[] = {(uintptr_t)&turn};
        require_ok(isotile_kernel_launch(many, kernel, ARGS({8, 1, 1}, arguments, 1), &err));
        require(turn == 8);
    }
    isotile_kernel_close(kernel);
    isotile_kernel_close(idler);
    isotile_ops_close(many);
}

/* What processors do differently by themselves: minimums, conversions and the order of a sum. */
static const char mix[] =
    "tt.func public @mix(%p: !tt.ptr<f32>, %q: !tt.ptr<i64>, %n: i32) {\n"
    "  %i = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>\n"
    "  %ns = tt.splat %n : i32 -> tensor<64xi32>\n"
    "  %in = arith.cmpi slt, %i, %ns : tensor<64xi32>\n"
    "  %ps = tt.splat %p : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>\n"
    "  %at = tt.addptr %ps, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>\n"
    "  %qs = tt.splat %q : !tt.ptr<i64> -> tensor<64x!tt.ptr<i64>>\n"
    "  %to = tt.addptr %qs, %i : tensor<64x!tt.ptr<i64>>, tensor<64xi32>\n"
    "  %ones = arith.constant dense<1.0> : tensor<64xf32>\n"
    "  %threes = arith.constant dense<3> : tensor<64xi64>\n"
    "  %x = tt.load %at, %in, %ones : tensor<64x!tt.ptr<f32>>\n"
    "  %k = tt.load %to, %in, %threes : tensor<64x!tt.ptr<i64>>\n"
    "  %least = arith.minnumf %x, %ones : tensor<64xf32>\n"
    "  %e = math.exp %least : tensor<64xf32>\n"
    "  %h = arith.truncf %e : tensor<64xf32> to tensor<64xf16>\n"
    "  %y = arith.extf %h : tensor<64xf16> to tensor<64xf32>\n"
    "  %sum = \"tt.reduce\"(%e) <{axis = 0 : i32}> ({\n"
    "  ^bb0(%a: f32, %b: f32):\n"
    "    %c = arith.addf %a, %b : f32\n"
    "    tt.reduce.return %c : f32\n"
    "  }) : (tensor<64xf32>) -> f32\n"
    "  %sums = tt.splat %sum : f32 -> tensor<64xf32>\n"
    "  %z = arith.divf %y, %sums : tensor<64xf32>\n"
    "  tt.store %at, %z, %in : tensor<64x!tt.ptr<f32>>\n"
    "  %whole = arith.fptosi %x : tensor<64xf32> to tensor<64xi64>\n"
    "  %both = arith.xori %whole, %k : tensor<64xi64>\n"
    "  tt.store %to, %both : tensor<64x!tt.ptr<i64>>\n"
    "  tt.return\n"
    "}\n";

TEST(vectors_give_the_interpreters_bits) {
    static const char *const targets[] = {"cpu", "interpreter"};
    float reals[2][64] = {{NAN, -0.0f, INFINITY, -1e30f, 1e30f, -12.5f}};
    int64_t wholes[2][64] = {0};
    for (size_t i = 6; i < 64; i++)
        reals[0][i] = (float)(i * 37 % 64) / 7 - 6;
    memcpy(reals[1], reals[0], sizeof *reals);
    for (size_t t = 0; t < 2; t++) {
        isotile_error err;
        isotile_kernel *kernel;
        require_ok(isotile_kernel_compile(TEXT(mix), OPTIONS(.target = targets[t]), &kernel, &err));
        const uint64_t arguments[] = {(uintptr_t)reals[t], (uintptr_t)wholes[t], 53};
        require_ok(isotile_kernel_launch(ops, kernel, ARGS({1, 1, 1}, arguments, 3), &err));
        isotile_kernel_close(kernel);
    }
    require(reals[0][0] > 0 && wholes[0][2] == INT64_MAX);
    assert_memory_equal(reals[0], reals[1], sizeof *reals);
    assert_memory_equal(wholes[0], wholes[1], sizeof *wholes);
}

TEST(a_kernel_describes_itself) {
    isotile_kernel_info info = {sizeof info};
    isotile_kernel_get_info(compiled, &info);
    assert_string_equal(info.name, "count");
    require(info.n_parameters == 2 && path_is_file(info.object_path));
    assert_string_equal(info.parameter_types[0], "ptr");
    assert_string_equal(info.parameter_types[1], "i32");
    isotile_kernel_get_info(interpreted, &info);
    require(info.n_parameters == 2 && info.scratch_bytes > 0 && !info.object_path);
}

TEST(bad_launches_are_named) {
    isotile_error err;
    const uint64_t zeros[3] = {0};
    require_error(isotile_kernel_launch(ops, compiled, ARGS({1, 1, 1}, zeros, 1), &err),
                  ISOTILE_ERR_INVALID, "count takes 2 arguments, not 1");
    require_error(isotile_kernel_launch(ops, interpreted, ARGS({0}, zeros, 3), &err),
                  ISOTILE_ERR_INVALID, "count takes 2 arguments, not 3");
    require_error(isotile_kernel_launch(ops, compiled, ARGS({1, 1, 1}, NULL, 2), &err),
                  ISOTILE_ERR_INVALID, "count takes 2 arguments, not 0");
    require_error(isotile_kernel_launch(ops, compiled, ARGS({1, 1u << 31, 1}, zeros, 2), &err),
                  ISOTILE_ERR_INVALID, "too large");
    require_error(isotile_kernel_launch(ops, compiled,
                                        ARGS({INT32_MAX, INT32_MAX, INT32_MAX}, zeros, 2), &err),
                  ISOTILE_ERR_INVALID, "too large");
}

TEST(a_null_is_refused_or_means_the_default) {
    isotile_error err;
    isotile_kernel *kernel;
    char *text;
    require_error(isotile_kernel_launch(NULL, compiled, ARGS({0}), &err), ISOTILE_ERR_INVALID,
                  "ops is NULL");
    require_error(isotile_kernel_launch(ops, NULL, ARGS({0}), &err), ISOTILE_ERR_INVALID,
                  "kernel is NULL");
    require_error(isotile_kernel_launch(ops, compiled, NULL, &err), ISOTILE_ERR_INVALID,
                  "args is NULL");
    require_error(isotile_kernel_compile(NULL, 9, NULL, &kernel, &err), ISOTILE_ERR_FORMAT,
                  "kernel:1:1: there is no public tt.func");
    require(!kernel);
    require(isotile_kernel_launch(ops, compiled, ARGS({0}), NULL) == ISOTILE_ERR_INVALID);
    require(isotile_kernel_translate("}", 1, NULL, &text, NULL) == ISOTILE_ERR_FORMAT && !text);
    require(isotile_kernel_compile(TEXT(count), OPTIONS(.compiler = scratch_path("no-cc")), &kernel,
                                   NULL) == ISOTILE_ERR_COMPILER);
    require(isotile_kernel_compile(TEXT(count), OPTIONS(.cache_folder = scratch_file("f", "", 0)),
                                   &kernel, NULL) == ISOTILE_ERR_IO);
    require_ok(isotile_kernel_translate(TEXT(count), NULL, &text, &err));
    require(strstr(text, "void tile_kernel("));
    isotile_free(text);
    isotile_kernel_close(NULL);
}

TEST(a_struct_ends_where_its_size_says) {
    isotile_error err;
    char *text;
    isotile_kernel_options options = {offsetof(isotile_kernel_options, isa), NULL, "interpreter",
                                      "no such set", .flags = UINT64_MAX};
    require_ok(isotile_kernel_translate(TEXT(count), &options, &text, &err));
    require(str_starts_with(text, "tile 1\n"));
    isotile_free(text);
    options.size = 0;
    require_error(isotile_kernel_translate(TEXT(count), &options, &text, &err), ISOTILE_ERR_INVALID,
                  "sizeof");

    isotile_kernel_info info = {offsetof(isotile_kernel_info, n_parameters), .n_parameters = 77};
    isotile_kernel_get_info(compiled, &info);
    require(info.name && info.n_parameters == 77 && !info.object_path);

    isotile_launch_args args = {
        offsetof(isotile_launch_args, n_arguments), {1, 1, 1}, (uint64_t[2]){0}, 2};
    require_error(isotile_kernel_launch(ops, compiled, &args, &err), ISOTILE_ERR_INVALID, "not 0");
}

TEST(unknown_options_are_named_with_the_choices) {
    const struct {
        const isotile_kernel_options *options;
        isotile_status status;
        const char *words;
    } cases[] = {
        {OPTIONS(.target = "gpu"), ISOTILE_ERR_UNSUPPORTED, "\"gpu\"; choose from: cpu"},
        {OPTIONS(.isa = "mmx"), ISOTILE_ERR_UNSUPPORTED, "scalar"},
        {OPTIONS(.flags = 1 << 20), ISOTILE_ERR_UNSUPPORTED, "unknown flag"},
        {OPTIONS(.disable = "fuse,melt"), ISOTILE_ERR_INVALID, "no pass \"melt\"; choose from"},
        {OPTIONS(.disable = "legalise"), ISOTILE_ERR_INVALID, "cannot be disabled"},
        {OPTIONS(.last_pass = "fuse"), ISOTILE_ERR_INVALID, "only the interpreter"},
        {OPTIONS(.target = "interpreter", .last_pass = "melt"), ISOTILE_ERR_INVALID, "no pass"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        isotile_error err;
        isotile_kernel *kernel = compiled;
        require_error(isotile_kernel_compile(TEXT(count), cases[i].options, &kernel, &err),
                      cases[i].status, cases[i].words);
        require(!kernel);
    }
}

TEST(the_listed_passes_can_be_named) {
    const char *name;
    bool is_optional;
    char *text;
    assert_string_equal(isotile_pass_name(NULL, 0, NULL), "parse");
    for (size_t i = 0; (name = isotile_pass_name(NULL, i, &is_optional)); i++) {
        isotile_status status = isotile_kernel_translate(
            TEXT(count), OPTIONS(.disable = name, .last_pass = name), &text, NULL);
        require(status == (is_optional ? ISOTILE_OK : ISOTILE_ERR_INVALID));
        isotile_free(text);
    }
    require(!is_optional && !isotile_pass_name(NULL, SIZE_MAX, NULL));
}

TEST(a_checked_access_outside_its_extent_does_not_happen) {
    isotile_error err;
    isotile_kernel *kernel;
    int32_t counts[6] = {0};
    const uint64_t arguments[] = {(uintptr_t)counts, 1};
    const isotile_extent extents[2] = {{(uintptr_t)counts, (uintptr_t)(counts + 4)}};
    require_ok(isotile_kernel_compile(
        TEXT(count), OPTIONS("count.ttir", "interpreter", .flags = ISOTILE_CHECK_BOUNDS), &kernel,
        &err));
    require_error(isotile_kernel_launch(ops, kernel, ARGS({5, 1, 1}, arguments, 2, extents), &err),
                  ISOTILE_ERR_INDEX,
                  "count.ttir:13:3: atomic is out of bounds: element 4 of counts, which has 4");
    require(counts[4] == 0);
    isotile_kernel_close(kernel);
}

static void *compile_into(void *kernel) {
    isotile_kernel_compile(TEXT(count), OPTIONS(.isa = "scalar"), kernel, NULL);
    return NULL;
}

TEST(two_threads_replace_a_damaged_object_at_once) {
    isotile_error err;
    isotile_kernel *kernels[2];
    isotile_kernel_info info = {sizeof info};
    pthread_t other;
    compile_into(&kernels[0]);
    require(kernels[0]);
    isotile_kernel_get_info(kernels[0], &info);
    require_ok(file_write_atomic(info.object_path, TEXT(count), &err));
    isotile_kernel_close(kernels[0]);
    require(pthread_create(&other, NULL, compile_into, &kernels[1]) == 0);
    compile_into(&kernels[0]);
    pthread_join(other, NULL);
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        require(kernels[i]);
        require_each_once(kernels[i], 9, 1, 1);
        isotile_kernel_close(kernels[i]);
    }
}

static int open_all(void **state UNUSED) {
    isotile_error err;
    isotile_ops_options options = {sizeof options, .n_threads = N_THREADS};
    setenv("ISOTILE_CACHE", scratch_path("cache"), 1);
    require_ok(isotile_ops_open(&options, &ops, &err));
    require_ok(isotile_kernel_compile(TEXT(count), NULL, &compiled, &err));
    require_ok(
        isotile_kernel_compile(TEXT(count), OPTIONS(.target = "interpreter"), &interpreted, &err));
    return 0;
}

static int close_all(void **state UNUSED) {
    isotile_kernel_close(compiled);
    isotile_kernel_close(interpreted);
    isotile_ops_close(ops);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_program_of_a_grid_runs_once),
        cmocka_unit_test(a_program_may_wait_for_an_earlier_one),
        cmocka_unit_test(vectors_give_the_interpreters_bits),
        cmocka_unit_test(a_kernel_describes_itself),
        cmocka_unit_test(bad_launches_are_named),
        cmocka_unit_test(a_null_is_refused_or_means_the_default),
        cmocka_unit_test(a_struct_ends_where_its_size_says),
        cmocka_unit_test(unknown_options_are_named_with_the_choices),
        cmocka_unit_test(the_listed_passes_can_be_named),
        cmocka_unit_test(a_checked_access_outside_its_extent_does_not_happen),
        cmocka_unit_test(two_threads_replace_a_damaged_object_at_once),
    };
    return cmocka_run_group_tests(tests, open_all, close_all);
}
