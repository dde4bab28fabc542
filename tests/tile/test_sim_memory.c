/* The simulator's memories: their sizes, layouts and paths, and the values that pass through. */
#include "tile/pipes.h"

#include "tile/pipe/chip.h"

#include <math.h>

#define MATRIX "i64 64, i64 4, i64 0, i64 0, i64 16, i64 16"

TEST(a_buffer_must_fit_and_be_aligned) {
    static const struct {
        const char *space;
        int kib[2], alignment; /* on A2 and A3; on the 950 */
    } memories[] = {{"ub", {192, 248}, 32},
                    {"l1", {512, 512}, 32},
                    {"l0a", {64, 64}, 512},
                    {"l0b", {64, 64}, 512},
                    {"l0c", {128, 256}, 512}};
    static const char *const names[] = {"ascend-a2", "ascend-a3", "ascend-950"};
    static const char form[] = "!%%t: f32[16, 16] = buffer <%s, %d, %d>";
    for (size_t i = 0; i < COUNT_OF(memories) * COUNT_OF(names); i++) {
        const struct trial trial = {names[i % 3]};
        const char *space = memories[i / 3].space;
        int last = (memories[i / 3].kib[i % 3 == 2] - 1) * 1024, step = memories[i / 3].alignment;
        expect_clean(trial, format_sketch(form, space, last, 1));
        expect_clean(trial, format_sketch(form, space, step, 1));
        expect(trial, "overflow", space, format_sketch(form, space, last + step, 1));
        expect(trial, "overflow", space, format_sketch(form, space, last, 2));
        expect(trial, "misalignment", space, format_sketch(form, space, step / 2, 1));
    }
}

TEST(threads_leave_216_kib_of_ub) {
    static const char form[] =
        "!%%t: f32[256] = buffer <ub, %d, 1>; core <vector0> {;"
        "V %%t <- group <simt, 8> {; %%v: f32[256] = copy f32 1; yield %%v; }; }";
    expect_clean(A950, format_sketch(form, 215 * 1024));
    expect(A950, "overflow", "SIMT", format_sketch(form, 215 * 1024 + 32));
    expect(A2, "illegal instruction", "only the 950", strchr(format_sketch(form, 0), '%'));
}

TEST(a_shifted_view_must_stay_in_its_buffer) {
    static const char sketch[] = "!%t: f32[64] = buffer <ub, 1024, 2>; core <vector0> {;"
                                 "%shift: i32 = convert %n; %v: f32[8] = view %t, %shift <0, 2>;"
                                 "!V %v <- copy f32 0; }";
    expect_clean(((struct trial){.n = 49}), sketch);
    expect(((struct trial){.n = 50}), "overflow", "elements 50 to 64", sketch);
    expect(((struct trial){.n = -1}), "overflow", "elements -1 to 13", sketch);
}

/* The documented paths, as core, pipe, source and target. `far` is a UB seen through on_vector. */
static bool is_path(const char *path, bool is_950) {
    static const char *const paths[] = {
        "cube MTE2 gm l1", "cube MTE1 l1 l0a",   "cube MTE1 l1 l0b", "cube MTE1 l1 l0c",
        "cube FIX l0c gm", "cube FIX l0c l1",    "cube S gm gm",     "vector0 MTE2 gm ub",
        "vector0 V ub ub", "vector0 MTE3 ub gm", "vector0 S gm gm",  "vector0 S gm ub",
        "vector0 S ub gm", "vector0 S ub ub"};
    bool is = is_950 &&
              (strcmp(path, "cube FIX l0c far") == 0 || strcmp(path, "vector0 MTE3 ub l1") == 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        is |= strcmp(path, paths[i]) == 0;
    return is;
}

/* A legal copy gets as far as reading its source, which nothing has written. */
static void try_path(bool is_950, const char *core, const char *pipe, const char *from,
                     const char *to) {
    bool is_legal = is_path(format_sketch("%s %s %s %s", core, pipe, from, to), is_950);
    expect(is_950 ? A950 : A2, is_legal ? "unwritten read" : "illegal instruction", pipe,
           format_sketch(
               "%%gm: f32[16, 16] = buffer <gm, 0, 1>; %%ub: f32[16, 16] = buffer <ub, 0, 1>;"
               "core <%s> {; %s; !%s %%%s <- copy %%%s; }",
               core, *core == 'c' ? "%far: f32[16, 16] = on_vector %ub <1>" : "", pipe, to, from));
}

TEST(only_the_documented_copies_are_legal) {
    static const char *const spaces[] = {"gm", "l1", "l0a", "l0b", "l0c", "ub", "far"};
    static const char *const pipes[][2] = {
        {"cube", "S"},       {"cube", "MTE2"}, {"cube", "MTE1"},
        {"cube", "M"},       {"cube", "FIX"},  {"vector0", "S"},
        {"vector0", "MTE2"}, {"vector0", "V"}, {"vector0", "MTE3"}};
    for (size_t i = 0; i < 2 * COUNT_OF(pipes); i++) {
        size_t n = COUNT_OF(spaces) - (*pipes[i / 2][0] != 'c');
        for (size_t j = 0; j < n * n; j++)
            try_path(i % 2, pipes[i / 2][0], pipes[i / 2][1], spaces[j / n], spaces[j % n]);
    }
}

TEST(a_pipe_does_only_its_own_work) {
    static const char *const cases[][3] = {
        {"vector0", "!MTE2 %a <- neg %b", "only copies"},
        {"vector0", "!MTE3 %a <- load_block %x, true, f32 0, ROW", "cannot copy"},
        {"vector0", "!MTE2 store_block %x, true, %a, ROW", "cannot copy"},
        {"vector0", "!V %a <- load_block %x, true, f32 0, ROW", "V reaches GM only"},
        {"vector0", "!V %a <- neg %w", "only UB"},
        {"cube", "!MTE2 %l0a <- load_block %x, true, f32 0, " MATRIX, "from gm to l0a"},
        {"cube", "!FIX %l1 <- neg %l0c", "FIX only copies"},
        {"cube", "!M %l0c <- dot %l0b, %l0a, f32 0", "left factor in L0A"},
        {"cube", "!M %l1 <- dot %l0a, %l0b, f32 0", "only L0C"}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++)
        expect(i % 2 ? A950 : A2, "illegal instruction", cases[i / 2][2],
               format_sketch("core <%s> {; %s; }", cases[i / 2][0], cases[i / 2][1]));
    expect(A2, "error", "lacks that pipe", "core <cube> {; !V %a <- copy f32 0; }");
    expect(A2, "error", "lacks that pipe", "core <vector> {; !FIX %l1 <- copy %l0c; }");
    expect(A950, "error", "cannot be part of an instruction",
           "core <vector> {; S %v: i32 = group {; !%id: i32 = launch <id_x>; yield %id; }; }");
    expect(A2, "illegal instruction", "a poll repeats",
           "core <cube> {; !S group {; %p: i32 = atomic %y, true, i32 1, i32 0 <add>;"
           "%q: i32 = atomic %z, true, i32 1, i64 -1 <poll>; }; }");
}

TEST(a_dot_needs_the_chips_types_and_its_own_target) {
    static const char types[] =
        "%%p: %s[16, 32] = buffer <l0a, 0, 1>; %%q: %s[32, 16] = buffer <l0b, 0, 1>;"
        "core <cube> {; !M %%l0c <- dot %%p, %%q, f32 0; }";
    expect(A2, "illegal instruction", "lacks that type", format_sketch(types, "f8e4", "f8e4"));
    expect(A950, "unwritten read", "l0a", format_sketch(types, "f8e4", "f8e4"));
    expect(A950, "illegal instruction", "lacks that type", format_sketch(types, "f64", "f64"));
    static const char slots[] = "%t: f32[16, 16] = buffer <l0c, 0, 2>; core <cube> {;"
                                "!M %t <- dot %l0a, %l0b, %t[%n]; }";
    expect(((struct trial){.n = 2}), "unwritten read", "", slots);
    expect(((struct trial){.n = 1}), "illegal instruction", "its own target", slots);
}

TEST(bytes_must_be_written_before_they_are_read) {
    expect_needed(
        A2, "unwritten read", "byte 128 of ub",
        "core <vector0> {; %low: f32[32] = view %a <0, 1>; %high: f32[32] = view %a <32, 1>;"
        "V %low <- copy f32 0; +V %high <- copy f32 0; barrier <V>; !V %b <- neg %a; }");
    expect(A2, "unwritten read", "the workspace", "core <vector0> {; !MTE2 %a <- copy %w; }");
    expect(A2, "unwritten read", "vector core 1",
           "core <vector0> {; V %a <- copy f32 0; };"
           "core <vector1> {; V %big <- copy f32 0; !V %b <- neg %a; }");
    tensors[0].f32[2] = 3;
    expect_clean(A2,
                 "core <vector0> {; MTE2 %a <- load_block %x, true, f32 -1.5, i64 4, i64 2, i64 3;"
                 "sync <MTE2, MTE3, 0>; MTE3 store_block %y, true, %a, ROW; }");
    require(tensors[1].f32[1] == -1.5F && tensors[1].f32[2] == 3 && tensors[1].f32[3] == -1.5F);
}

TEST(the_fractal_index_is_the_documented_one) {
    require(fractal_index(40, 2, 17, 35) == 1811);
    require(fractal_index(40, 4, 17, 35) == 1675);
}

/* A matrix that is one block wide is row-major, so one that overlaps another shows its bytes. */
TEST(l1_holds_real_bytes_in_the_fractal_layout) {
    static const char form[] =
        "%%in: i%d[%d, 64] = buffer <l1, 0, 1>; %%raw: i8[512, 32] = buffer <l1, 0, 1>;"
        "%%out: i8[512, 32] = buffer <l0c, 0, 1>; core <cube> {;"
        "MTE2 %%raw <- load_block %%x, true, i8 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0;"
        "barrier <MTE2>;"
        "MTE2 %%in <- load_block %%x, true, i%d 0, i64 256, i64 4, i64 0, i64 0, i64 64, i64 64;"
        "sync <MTE2, MTE1, 0>; MTE1 %%out <- copy %%raw; sync <MTE1, FIX, 0>;"
        "FIX store_block %%y, true, %%out, i64 32, i64 1, i64 0, i64 0, i64 512, i64 32; }";
    static const int cases[][3] = {{2, 8, 16}, {4, 8, 16}, {1, 32, 32}, {2, 64, 64}, {4, 64, 64}};
    for (int32_t i = 0; i < 64 * 64; i++)
        tensors[0].i32[i] = i * 7 + 1;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int size = cases[i][0], n_rows = cases[i][1], padded = cases[i][2], c0 = 32 / size;
        expect_clean(A2, format_sketch(form, 8 * size, n_rows, 8 * size));
        for (int at = 0; at < n_rows * 64; at++) {
            int r = at / 64, c = at % 64, offset = ((c / c0 * padded + r) * c0 + c % c0) * size;
            require(memcmp(&tensors[1].i8[offset], &tensors[0].i32[at], (size_t)size) == 0);
        }
    }
}

static void check_product(struct slice text, size_t n_steps) {
    isotile_error err;
    uint64_t seed = n_steps;
    const size_t k = 16 * n_steps;
    for (size_t i = 0; i < 32 * k; i++) {
        tensors[0].f32[i] = random_float(&seed);
        tensors[1].f32[i] = random_float(&seed);
    }
    tensors[2].f32[(size_t)17 * 32] = 99;
    isotile_status status = run_text((struct trial){.n = (int64_t)n_steps}, text);
    err = outcome.err;
    require_ok(status);
    for (size_t i = 0; i < (size_t)17 * 32; i++) {
        float sum = 0;
        for (size_t j = 0; j < k; j++)
            sum = fmaf(tensors[0].f32[i / 32 * k + j], tensors[1].f32[j * 32 + i % 32], sum);
        require(tensors[2].f32[i] == -sum);
    }
    require(tensors[2].f32[(size_t)17 * 32] == 99);
}

TEST(a_product_goes_from_the_cube_to_the_vector_cores_and_needs_each_flag) {
    static const char *const names[] = {"product-a2.pipe", "product-950.pipe"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct buf text = stored_program(names[i]);
        for (size_t n_steps = 0; n_steps <= 5; n_steps++)
            check_product((struct slice){text.data, text.size}, n_steps);
        for (char *at = text.data; (at = strstr(at, "_flag")); at++) {
            char *line = at - strlen("  wait");
            memset(line, '/', 2);
            require(run_text((struct trial){.n = 3}, (struct slice){text.data, text.size}) ==
                    ISOTILE_ERR_FINDING);
            memset(line, ' ', 2);
        }
        buf_free(&text);
    }
}

TEST(the_950_feeds_its_cube_from_ub_and_fix_applies_a_relu) {
    for (size_t i = 0; i < 256; i++)
        tensors[0].f32[i] = (float)(i % 7) - 3;
    expect_clean(A950, "%t: f32[16, 16] = buffer <ub, 0, 1>; core <vector1> {;"
                       "MTE2 %t <- load_block %x, true, f32 0, " MATRIX "; sync <MTE2, MTE3, 0>;"
                       "MTE3 %l1 <- copy %t; set_flag <MTE3, cube, 0>; };"
                       "core <cube> {; wait_flag <vector1, MTE1, 0>; MTE1 %l0a <- copy %l1;"
                       "%turned: f32[16, 16] = view %l1 <0, 1, 16>; MTE1 %l0b <- copy %turned;"
                       "sync <MTE1, M, 0>; M %l0c <- dot %l0a, %l0b, f32 2; sync <M, FIX, 0>;"
                       "FIX group {; %r: f32[16, 16] = max %l0c, f32 0;"
                       "store_block %y, true, %r, " MATRIX "; }; }");
    for (size_t i = 0; i < 256; i++) {
        float sum = 2;
        for (size_t j = 0; j < 16; j++)
            sum += tensors[0].f32[i / 16 * 16 + j] * tensors[0].f32[i % 16 * 16 + j];
        require(tensors[1].f32[i] == (sum > 0 ? sum : 0));
    }
}

TEST(an_instruction_takes_its_scalars_as_it_is_issued) {
    expect_clean(A950, "core <vector0> {; wait_flag <MTE2, V, 0>; V %a <- copy f32 0;"
                       "%next: f32 = variable f32 1; for i64 0, i64 4, i64 1 (%i: i64) {;"
                       "%now: f32 = get %next; V %a <- add %a, %now; %more: f32 = mul %now, f32 10;"
                       "put %next, %more; }; set_flag <MTE2, V, 0>; sync <V, MTE3, 0>;"
                       "MTE3 store_block %y, true, %a, ROW; }");
    require(tensors[1].f32[63] == 1111);
}

TEST(each_program_of_the_grid_belongs_to_one_share) {
    static const char *const cores[] = {"cube", "vector", "vector1"};
    for (size_t i = 0; i < COUNT_OF(cores) * 3; i++) {
        const struct trial trial = {.n_programs = i % 3 ? 101 : 3, .n_groups = i % 3 == 2 ? 2 : 0};
        memset(&tensors[1], 0, sizeof tensors[1]);
        expect_clean(
            trial,
            format_sketch("core <%s> {; %%first: i64 = launch <first>; %%end: i64 = launch <end>;"
                          "%%step: i64 = launch <step>; for %%first, %%end, %%step (%%i: i64) {;"
                          "%%p: ptr = addptr %%y, %%i <4>;"
                          "S %%old: i32 = atomic %%p, true, i32 1, i32 0 <add>; }; }",
                          cores[i / 3]));
        for (size_t j = 0; j < 128; j++)
            require(tensors[1].i32[j] == (j < trial.n_programs));
    }
}

TEST(an_access_that_reach_refuses_is_a_finding_and_does_not_happen) {
    static const char form[] = "core <vector0> {; V %%a <- copy f32 5; sync <V, MTE3, 0>;"
                               "%%p: ptr = addptr %%%s, i64 %d <4>;"
                               "!MTE3 store_block %%p, true, %%a, i64 %s, i64 0, i64 %d; }";
    const int last = TENSOR_BYTES / 4 - 1;
    tensors[2].f32[last] = 0;
    expect(A2, "out of bounds", "of z", format_sketch(form, "z", last, "4", 2));
    require(tensors[2].f32[last] == 0);
    expect_clean(A2, format_sketch(form, "z", last, "4", 1));
    expect_clean(A2, format_sketch(form, "z", last + 9, "4", 0));
    expect_clean(A2, format_sketch(form, "x", 63, "-4", 64));
    expect(A2, "out of bounds", "", format_sketch(form, "x", 62, "-4", 64));
    expect(A2, "out of bounds", "", format_sketch(form, "x", 0, "0x4000000000000000", 5));
    expect(A2, "out of bounds", "", format_sketch(form, "x", 0, "0x8000000000000000", 3));
    expect(A2, "misalignment", "byte 2 of y",
           "core <cube> {; %p: ptr = addptr %y, i32 1 <2>;"
           "!S %v: i32 = atomic %p, true, i32 1, i32 0 <add>; }");
}

TEST(extents_bound_the_processs_own_memory) {
    isotile_error err;
    isotile_kernel *kernel;
    struct buf text = expand_sketch(
        NULL, "core <cube> {; %p: ptr = addptr %x, %n <4>; S store %p, true, i32 1; }", false);
    require_ok(isotile_kernel_compile(text.data, text.size, NULL, &kernel, &err));
    buf_free(&text);
    int32_t memory[4] = {0};
    uint64_t arguments[] = {(uintptr_t)memory, 0, 0, 2}; /* absent tensors lift no bounds */
    const isotile_extent extents[4] = {{(uintptr_t)memory, (uintptr_t)(memory + 3)}};
    isotile_launch_args args = {sizeof args, {1, 1, 1}, arguments, 4, extents};
    require_ok(isotile_kernel_simulate(kernel, &args, NULL, NULL, &err));
    arguments[3] = 3;
    require_error(isotile_kernel_simulate(kernel, &args, NULL, NULL, &err), ISOTILE_ERR_FINDING,
                  "byte 12 of x");
    require(memory[2] == 1 && memory[3] == 0);
    args.extents = NULL;
    require_ok(isotile_kernel_simulate(kernel, &args, NULL, NULL, &err));
    require(memory[3] == 1);
    arguments[0] = 0;
    require_error(isotile_kernel_simulate(kernel, &args, NULL, NULL, &err), ISOTILE_ERR_FINDING,
                  "out of bounds");
    args.grid[1] = 0;
    require_ok(isotile_kernel_simulate(kernel, &args, NULL, NULL, &err));
    isotile_kernel_close(kernel);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_must_fit_and_be_aligned),
        cmocka_unit_test(threads_leave_216_kib_of_ub),
        cmocka_unit_test(a_shifted_view_must_stay_in_its_buffer),
        cmocka_unit_test(only_the_documented_copies_are_legal),
        cmocka_unit_test(a_pipe_does_only_its_own_work),
        cmocka_unit_test(a_dot_needs_the_chips_types_and_its_own_target),
        cmocka_unit_test(bytes_must_be_written_before_they_are_read),
        cmocka_unit_test(the_fractal_index_is_the_documented_one),
        cmocka_unit_test(l1_holds_real_bytes_in_the_fractal_layout),
        cmocka_unit_test(a_product_goes_from_the_cube_to_the_vector_cores_and_needs_each_flag),
        cmocka_unit_test(the_950_feeds_its_cube_from_ub_and_fix_applies_a_relu),
        cmocka_unit_test(an_instruction_takes_its_scalars_as_it_is_issued),
        cmocka_unit_test(each_program_of_the_grid_belongs_to_one_share),
        cmocka_unit_test(an_access_that_reach_refuses_is_a_finding_and_does_not_happen),
        cmocka_unit_test(extents_bound_the_processs_own_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
