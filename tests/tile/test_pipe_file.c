/* A pipe program's text is its user's input. For a longer search of mutants, set
 * ISOTILE_TEST_ROUNDS, and name pipe programs as arguments. */
#include "tile/pipes.h"

#include "base/file.h"
#include "tile/mutate.h"

#include <stdio.h>

static const char *const stored[] = {"exp.pipe", "product-a2.pipe", "product-950.pipe",
                                     "compiled.pipe", "rarities.pipe"};
static char **more_paths;

static struct slice whole(const struct buf *text) {
    return (struct slice){text->data, text->size};
}

static isotile_status run(struct slice text, isotile_error *err) {
    isotile_status status = run_text((struct trial){.n = 3}, text);
    *err = outcome.err;
    return status;
}

static void replace(struct buf *text, const char *old, const char *new) {
    const char *at = strstr(text->data, old);
    require(at);
    struct buf made = {0};
    buf_printf(&made, "%.*s%s%s", (int)(at - text->data), text->data, new, at + strlen(old));
    buf_free(text);
    *text = made;
}

static struct buf as_the_compiler_writes(const char *name) {
    isotile_error err;
    struct buf text = stored_program(name), written = {0};
    char *translated;
    require_ok(isotile_kernel_translate(text.data, text.size, NULL, &translated, &err));
    buf_puts(&written, translated);
    isotile_free(translated);
    buf_free(&text);
    return written;
}

TEST(programs_of_version_1_still_run) {
    isotile_error err;
    for (size_t i = 0; i < 2 * COUNT_OF(stored); i++) {
        struct buf text = (i % 2 ? as_the_compiler_writes : stored_program)(stored[i / 2]);
        memset(tensors, 0, sizeof tensors);
        require_ok(run(whole(&text), &err));
        require(i > 1 || (tensors[0].f32[767] == 1 && tensors[0].f32[768] == 0));
        buf_free(&text);
    }
}

TEST(a_stored_compiled_program_keeps_its_meaning) {
    isotile_error err;
    struct buf text = stored_program("compiled.pipe");
    for (size_t i = 0; i < 4; i++)
        tensors[0].f32[i] = (float)i + 1;
    require_ok(run(whole(&text), &err));
    require(tensors[0].f32[0] == 2 && tensors[0].f32[2] == 6 && tensors[0].f32[3] == 4);
    buf_free(&text);
}

TEST(a_later_version_or_another_chip_is_refused) {
    isotile_error err;
    struct buf text = as_the_compiler_writes("exp.pipe");
    replace(&text, "pipe 1", "pipe 2");
    require_error(run(whole(&text), &err), ISOTILE_ERR_UNSUPPORTED, "has version 2");
    replace(&text, "pipe 2\nchip ascend-a2", "pipe 1\nchip ascend-a9");
    require_error(run(whole(&text), &err), ISOTILE_ERR_UNSUPPORTED, "choose from: ascend-a2");
    buf_free(&text);
}

TEST(a_file_that_is_cut_short_is_refused) {
    isotile_error err;
    struct buf texts[] = {stored_program("exp.pipe"), as_the_compiler_writes("exp.pipe")};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        for (size_t n = 0; n + 1 < texts[i].size; n++) /* the last byte is a line break */
            require(run((struct slice){texts[i].data, n}, &err) != ISOTILE_OK && !outcome.report);
        require(i == 0 || strstr(err.message, "cut short"));
        buf_free(&texts[i]);
    }
}

TEST(no_byte_of_a_compiled_file_changes_unnoticed) {
    isotile_error err;
    struct buf text = as_the_compiler_writes("exp.pipe");
    for (size_t i = 0; i < text.size; i++) {
        text.data[i] ^= 1;
        require(run(whole(&text), &err) != ISOTILE_OK && !outcome.report);
        text.data[i] ^= 1;
    }
    buf_free(&text);
}

TEST(an_edited_file_runs_once_its_checksum_is_deleted) {
    isotile_error err;
    struct buf text = as_the_compiler_writes("exp.pipe");
    replace(&text, "ascend-a2\n", "ascend-a2\r\n\r\n  ");
    require_ok(run(whole(&text), &err));
    replace(&text, "ascend-a2", "ascend-950");
    require_error(run(whole(&text), &err), ISOTILE_ERR_FORMAT, "does not match its checksum");
    replace(&text, "checksum", "//");
    require_ok(run(whole(&text), &err));
    buf_puts(&text, "checksum 00\n");
    require_error(run(whole(&text), &err), ISOTILE_ERR_FORMAT, "does not match its checksum");
    buf_free(&text);
}

TEST(a_fault_of_form_is_refused_with_its_line) {
    static const char *const cases[][2] = {
        {"core <vector> {; }; !core <vector1> {; }", "already has a block"},
        {"!V %a <- copy f32 0", "only buffers"},
        {"core <vector> {; !%t: f32[64] = neg %a; }", "begins with its pipe"},
        {"core <vector> {; !V %t: f32[64] = neg %a; }", "with `<-`"},
        {"core <vector> {; !V %big <- neg %a; }", "do not agree"},
        {"core <vector> {; !V %n <- copy i64 0; }", "into a buffer"},
        {"core <vector> {; !%v: f32[64] = view %a <1, 1>; }", "outside its source"},
        {"core <vector> {; !%v: f32[64] = on_vector %a <0>; }", "gives the cube core"},
        {"core <vector> {; !set_flag <V, V, 0>; }", "joins two pipes"},
        {"core <vector0> {; !set_flag <V, vector1, 0>; }", "joins two pipes"},
        {"core <vector> {; !set_flag %n <V, S, 0, 0>; }", "out of range"},
        {"core <vector> {; %v: i64 = variable i64 0; !%u: i64 = add %v, %v; }", "with `get`"},
        {"!core\xc2\xa0<vector> {; }", "no-break space"},
        {"core <vector> {; !V %a <- add %a %b; }", "the end of the line"},
        {"core <vector> {; !barrier <V> @\"k.py\"-1:1; }", "out of range"},
        {"!%t: f32[64] = buffer <l1, 0, 1>", "holds a matrix"},
        {"!%t: f32[64] = buffer <ub, -32, 1>", "out of range"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(A2, "error", cases[i][1], cases[i][0]);
}

TEST(hidden_work_and_memory_count_as_steps) {
    static const char *const sketches[] = {
        "core <vector0> {; !MTE2 %a <- load_block %x, false, f32 0, ROW {;"
        "%t: f32[16777216] = copy f32 0; %v: f32[64] = view %t <0, 1>; yield %v; }; }",
        "core <cube> {; %p: f32[1024, 1024] = view %l0a <0, 0, 0>;"
        "%q: f32[1024, 1024] = view %l0b <0, 0, 0>; %r: f32[1024, 1024] = view %l0c <0, 0, 0>;"
        "!M %r <- dot %p, %q, f32 0; }",
        "%t: i8[16777216] = buffer <gm, 0, 1>; core <cube> {; %v: i8[4096] = view %t <1, 4096>;"
        "!S %v <- copy i8 0; }"};
    for (size_t i = 0; i < COUNT_OF(sketches); i++)
        expect(((struct trial){.step_limit = 200000}), "step limit", "", sketches[i]);
}

static bool is_simulated(const struct buf *text, size_t turn) {
    const struct trial trial = {NULL, 1 + turn % 3, 3, turn % 4 == 3 ? ISOTILE_TIMING_ONLY : 0,
                                20000};
    isotile_status status = run_text(trial, whole(text));
    if (status != ISOTILE_OK && status != ISOTILE_ERR_MEMORY && !strchr(outcome.err.message, ':')) {
        fprintf(stderr, "%s", text->data);
        unit_fail(__FILE__, __LINE__, outcome.err.message);
    }
    return outcome.report;
}

/* A mutant that is accepted is the parent of the next few. Takes the text. */
static void try_mutants(struct buf original, uint64_t *seed) {
    struct buf parent = {0};
    if (strstr(original.data, "checksum "))
        replace(&original, "checksum ", "// ");
    for (size_t i = 0; i < 400; i++) {
        struct buf text = {0};
        buf_puts(&text, i % 40 ? parent.data : original.data);
        for (size_t n = i % 40 ? 1 + (i % 4 == 1) : 0; n > 0; n--)
            mutate(&text, seed);
        require(!text.failed);
        if (is_simulated(&text, random_below(seed, 12)) || i % 40 == 0) {
            buf_truncate(&parent, 0);
            buf_append(&parent, text.data, text.size);
        }
        buf_free(&text);
    }
    buf_free(&parent);
    buf_free(&original);
}

TEST(a_mutant_is_simulated_or_refused_with_a_place) {
    const char *rounds = getenv("ISOTILE_TEST_ROUNDS");
    size_t n_rounds = rounds ? strtoul(rounds, NULL, 10) : 1;
    uint64_t seed = n_rounds;
    for (size_t round = 0; round < n_rounds; round++) {
        for (size_t i = 0; i < COUNT_OF(stored); i++)
            try_mutants(stored_program(stored[i]), &seed);
        for (char **path = more_paths; *path; path++) {
            isotile_error err;
            struct buf text = {0};
            require_ok(file_read_text(*path, &text, &err));
            try_mutants(text, &seed);
        }
    }
}

int main(int argc UNUSED, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs_of_version_1_still_run),
        cmocka_unit_test(a_stored_compiled_program_keeps_its_meaning),
        cmocka_unit_test(a_later_version_or_another_chip_is_refused),
        cmocka_unit_test(a_file_that_is_cut_short_is_refused),
        cmocka_unit_test(no_byte_of_a_compiled_file_changes_unnoticed),
        cmocka_unit_test(an_edited_file_runs_once_its_checksum_is_deleted),
        cmocka_unit_test(a_fault_of_form_is_refused_with_its_line),
        cmocka_unit_test(hidden_work_and_memory_count_as_steps),
        cmocka_unit_test(a_mutant_is_simulated_or_refused_with_a_place),
    };
    more_paths = argv + 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
