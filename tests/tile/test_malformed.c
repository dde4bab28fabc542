/* Damaged texts end with a result or a located error, and never with a crash. For a longer search,
 * set ISOTILE_TEST_ROUNDS, and name files of TTIR as arguments. */
#include "support/unit.h"

#include "base/file.h"
#include "tile/kernel.h"
#include "tile/mutate.h"

#include <ctype.h>
#include <stdio.h>

static const char usual[] =
    "#at = loc(\"k.py\":3:1)\n"
    "module {\n"
    "tt.func public @k(%p: !tt.ptr<f32> {a = 16 : i32} loc(\"p\"(#at)), %n: i32) {\n"
    "  %c1 = arith.constant 1 : i32\n"
    "  %zero = arith.constant dense<0.0e+00> : tensor<4x4xf32>\n"
    "  %id = tt.get_program_id x : i32 loc(callsite(#at at \"k.py\":9:2))\n"
    "  %few = arith.cmpi slt, %id, %n : i32\n"
    "  cf.cond_br %few, ^bb1(%id : i32), ^bb2\n"
    "^bb1(%m: i32):  // pred: ^bb0\n"
    "  %i = tt.make_range {end = 16 : i32, start = 0 : i32} : tensor<16xi32>\n"
    "  %ns = tt.splat %n : i32 -> tensor<16xi32>\n"
    "  %in = arith.cmpi slt, %i, %ns : tensor<16xi32>\n"
    "  %ps = tt.splat %p : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>\n"
    "  %at = tt.addptr %ps, %i : tensor<16x!tt.ptr<f32>>, tensor<16xi32>\n"
    "  %sum = scf.for %j = %m to %n step %c1 iter_args(%s = %zero) -> (tensor<4x4xf32>) : i32 {\n"
    "    %x = tt.load %at, %in : tensor<16x!tt.ptr<f32>> loc(#at)\n"
    "    %a = tt.reshape %x : tensor<16xf32> -> tensor<4x4xf32>\n"
    "    %b = tt.trans %a {order = array<i32: 1, 0>} : tensor<4x4xf32> -> tensor<4x4xf32>\n"
    "    %d = tt.dot %a, %b, %s : tensor<4x4xf32> * tensor<4x4xf32> -> tensor<4x4xf32>\n"
    "    scf.yield %d : tensor<4x4xf32>\n"
    "  }\n"
    "  %y = tt.reshape %sum : tensor<4x4xf32> -> tensor<16xf32>\n"
    "  %e = math.exp %y : tensor<16xf32>\n"
    "  tt.store %at, %e, %in : tensor<16x!tt.ptr<f32>>\n"
    "  cf.br ^bb2\n"
    "^bb2:\n"
    "  %r = tt.call @f(%n) : (i32) -> i32\n"
    "  tt.print \" r\\0A\" {hex = false, isSigned = array<i32: 1>} : %r : i32\n"
    "  tt.return\n"
    "}\n"
    "tt.func private @f(%n: i32) -> i32 {\n"
    "  %r:2 = scf.while (%a = %n, %b = %n) : (i32, i32) -> (i32, i32) {\n"
    "    %go = arith.cmpi ult, %a, %n : i32\n"
    "    scf.condition(%go) %b, %a : i32, i32\n"
    "  } do {\n"
    "  ^bb0(%a: i32, %b: i32):\n"
    "    scf.yield %a, %b : i32, i32\n"
    "  }\n"
    "  tt.return %r#1 : i32\n"
    "}\n"
    "}\n";

static const char generic[] =
    "\"builtin.module\"() ({\n"
    "\"tt.func\"() <{arg_attrs = [{}, {}], sym_name = \"k\", sym_visibility = \"public\"}> ({\n"
    "^bb0(%p: !tt.ptr<i8> loc(\"p\"), %go: i1):\n"
    "  %i = \"tt.make_range\"() <{end = 32 : i32, start = 0 : i32}> : () -> tensor<32xi32>\n"
    "  %ps = \"tt.splat\"(%p) : (!tt.ptr<i8>) -> tensor<32x!tt.ptr<i8>>\n"
    "  %at = \"tt.addptr\"(%ps, %i) : (tensor<32x!tt.ptr<i8>>, tensor<32xi32>)\n"
    "      -> tensor<32x!tt.ptr<i8>> loc(fused[\"k.py\":4:2, #gone])\n"
    "  %x = \"tt.load\"(%at) <{isVolatile = false}> : (tensor<32x!tt.ptr<i8>>) -> tensor<32xi8>\n"
    "  %y = \"scf.if\"(%go) ({\n"
    "    %s = \"tt.scan\"(%x) <{axis = 0 : i32, reverse = true}> ({\n"
    "    ^bb0(%a: i8, %b: i8):\n"
    "      %c = \"arith.xori\"(%a, %b) : (i8, i8) -> i8\n"
    "      \"tt.scan.return\"(%c) : (i8) -> ()\n"
    "    }) : (tensor<32xi8>) -> tensor<32xi8>\n"
    "    \"scf.yield\"(%s) : (tensor<32xi8>) -> ()\n"
    "  }, {\n"
    "    %g = \"tt.gather\"(%x, %i) <{axis = 0}> : (tensor<32xi8>, tensor<32xi32>) -> "
    "tensor<32xi8>\n"
    "    \"scf.yield\"(%g) : (tensor<32xi8>) -> ()\n"
    "  }) : (i1) -> tensor<32xi8>\n"
    "  %two = \"tt.join\"(%x, %y) : (tensor<32xi8>, tensor<32xi8>) -> tensor<32x2xi8>\n"
    "  %h:2 = \"tt.split\"(%two) : (tensor<32x2xi8>) -> (tensor<32xi8>, tensor<32xi8>)\n"
    "  %top = \"tt.reduce\"(%h#1) <{axis = 0 : i32}> ({\n"
    "  ^bb0(%a: i8, %b: i8):\n"
    "    %c = \"arith.maxsi\"(%a, %b) : (i8, i8) -> i8\n"
    "    \"tt.reduce.return\"(%c) : (i8) -> ()\n"
    "  }) : (tensor<32xi8>) -> i8\n"
    "  %old = \"tt.atomic_rmw\"(%p, %top) <{atomic_rmw_op = 4 : i32}> : (!tt.ptr<i8>, i8) -> i8\n"
    "  \"tt.assert\"(%go) <{message = \"go\"}> : (i1) -> () loc(\"k.py\":7:1 to :9)\n"
    "  \"tt.return\"() : () -> ()\n"
    "}) {noinline = false} : () -> ()\n"
    "}) : () -> ()\n";

static char **more_paths;

static struct slice whole(const char *text) {
    return (struct slice){text, strlen(text)};
}

/* The text ends with its memory, so that a sanitizer sees any step past it. The caller frees the
 * result, which is NULL after a failure. */
static char *translate(struct slice text, const char *last_pass, uint64_t flags,
                       isotile_error *err) {
    isotile_kernel_options options = {.source_name = "in", .last_pass = last_pass, .flags = flags};
    char *copy = malloc(max_size(1, text.size)), *result = NULL;
    require(copy);
    memcpy(copy, text.data, text.size);
    tile_kernel_translate((struct slice){copy, text.size}, &options, &result, err);
    free(copy);
    return result;
}

/* A fault of form is blamed on the text. What is only unsupported may be blamed on the Python. */
static bool is_located(const isotile_error *err) {
    for (const char *at = strchr(err->message, ':'); at; at = strchr(at + 1, ':'))
        if (isdigit((uint8_t)at[1]))
            return err->status == ISOTILE_ERR_UNSUPPORTED ||
                   (err->status == ISOTILE_ERR_FORMAT && str_starts_with(err->message, "in:"));
    return false;
}

static bool is_accepted(struct slice text, uint64_t flags, isotile_error *err) {
    char *result = translate(text, NULL, flags, err);
    if (!result && !is_located(err))
        fail_msg("%s\nis all that is said of:\n%.*s", err->message, (int)text.size, text.data);
    bool has_result = result;
    free(result);
    return has_result;
}

TEST(every_truncation_is_refused_with_a_place) {
    isotile_error err;
    char *own = translate(whole(generic), "parse", 0, &err);
    require(own);
    const char *texts[] = {usual, generic, own};
    for (size_t t = 0; t < COUNT_OF(texts); t++) {
        size_t size = strlen(texts[t]);
        for (size_t n = 0; n <= size; n++) /* the last byte is a line break */
            require(is_accepted((struct slice){texts[t], n}, 0, &err) == (n + 1 >= size));
    }
    free(own);
}

TEST(a_fault_in_our_own_text_is_blamed_on_that_and_not_on_its_python) {
    static const char *const cases[][2] = {
        {"{\n %0: i32 = abs i32 1\n}", "in:2:1: a kernel's block must end with `yield`"},
        {"(%0: i32[4]) {\n yield\n}", "in:2:1: a kernel takes only scalars"},
        {"{\n yield @\"k.py\"8:8\n yield\n}", "in:3:2: yield: a block ends with its one yield"},
        {"{\n group {\n %0: i32 = launch <0>\n yield\n }\n %1: i32 = abs %0 @9:9\n yield\n}",
         "in:7:2: abs: an operand is not defined here"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        isotile_error err;
        char text[200];
        snprintf(text, sizeof text, "tile 1\nkernel \"k\" %s", cases[i][0]);
        require(!is_accepted(whole(text), 0, &err));
        require_error(err.status, ISOTILE_ERR_FORMAT, cases[i][1]);
    }
}

TEST(calls_that_double_at_each_level_meet_a_limit) {
    isotile_error err;
    struct buf text = {0};
    for (int i = 0; i <= 40; i++) {
        buf_printf(&text, "tt.func %s @f%d() {\n", i ? "private" : "public", i);
        for (int k = 0; k < 2 && i < 40; k++)
            buf_printf(&text, "tt.call @f%d() : () -> ()\n", i + 1);
        buf_puts(&text, "tt.return\n}\n");
    }
    require(!is_accepted(whole(text.data), 0, &err));
    require_error(err.status, ISOTILE_ERR_UNSUPPORTED, "more than 262144 operations");
    buf_free(&text);
}

/* A mutant that is accepted is the parent of the next few. */
static void try_mutants(const char *original, size_t n_mutants, uint64_t *seed) {
    isotile_error err;
    struct buf parent = {0};
    for (size_t i = 0; i < n_mutants; i++) {
        struct buf text = {0};
        buf_puts(&text, i % 50 ? parent.data : original);
        if (i % 50)
            mutate(&text, seed);
        if (i % 4 == 1)
            mutate(&text, seed);
        require(!text.failed);
        if (is_accepted((struct slice){text.data, text.size}, i % 5 != 3 ? 0 : ISOTILE_CHECK_BOUNDS,
                        &err)) {
            buf_truncate(&parent, 0);
            buf_append(&parent, text.data, text.size);
        }
        buf_free(&text);
    }
    buf_free(&parent);
}

static void try_all_forms(const char *ttir, uint64_t *seed) {
    static const char *const passes[] = {"parse", "access", "borrow"};
    try_mutants(ttir, 300, seed);
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        isotile_error err;
        char *own = translate(whole(ttir), passes[i], 0, &err);
        if (!own)
            unit_fail(__FILE__, __LINE__, err.message);
        try_mutants(own, 50, seed);
        free(own);
    }
}

TEST(a_mutant_is_compiled_or_refused_with_a_place) {
    const char *rounds = getenv("ISOTILE_TEST_ROUNDS");
    uint64_t seed = 7;
    for (size_t round = 0; round < (rounds ? strtoul(rounds, NULL, 10) : 1); round++) {
        try_all_forms(usual, &seed);
        try_all_forms(generic, &seed);
        for (char **path = more_paths; *path; path++) {
            isotile_error err;
            struct buf text = {0};
            require_ok(file_read_text(*path, &text, &err));
            try_all_forms(text.data, &seed);
            buf_free(&text);
        }
    }
}

int main(int argc UNUSED, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_truncation_is_refused_with_a_place),
        cmocka_unit_test(a_fault_in_our_own_text_is_blamed_on_that_and_not_on_its_python),
        cmocka_unit_test(calls_that_double_at_each_level_meet_a_limit),
        cmocka_unit_test(a_mutant_is_compiled_or_refused_with_a_place),
    };
    more_paths = argv + 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
