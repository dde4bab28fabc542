/* The cost model's arithmetic. The rates come from the chips' table, and the sums are made here. */
#include "tile/pipes.h"

#include "tile/pipe/chip.h"

#include <math.h>

#define require_near(value, wanted)                                                                \
    (fabs((value) - (wanted)) <= 0.01 + 1e-4 * (wanted)                                            \
         ? (void)0                                                                                 \
         : unit_fail(__FILE__, __LINE__, format_sketch("%g is not %g", value, (double)(wanted))))

static double figure(const char *name) {
    const json_t *value = json_object_get(outcome.report, name);
    require(json_is_number(value));
    return json_number_value(value);
}

/* Of the first core. */
static double cycles_of(const char *pipe, const char *kind) {
    const json_t *core = json_array_get(json_object_get(outcome.report, "cores"), 0);
    const json_t *totals = json_object_get(json_object_get(core, "pipes"), pipe);
    require(totals);
    return json_number_value(json_object_get(totals, kind));
}

static double busy(const char *pipe) {
    return cycles_of(pipe, "busy_cycles");
}

static struct trial timed(const struct chip *chip) {
    return (struct trial){chip->name, .flags = ISOTILE_TIMING_ONLY};
}

TEST(v_takes_its_start_up_and_some_cycles_for_each_256_bytes) {
    for (const struct chip *chip = chips; chip < chips + n_chips; chip++) {
        const double start = chip->startup_cycles[PIPE_V];
        expect_clean(timed(chip), "core <vector0> {; V %big <- add %big, %big; }");
        require_near(busy("V"), start + 256);
        expect_clean(timed(chip), "core <vector0> {; V %big <- math %big \"exp\"; }");
        require_near(busy("V"), start + 256 * 4);
        expect_clean(timed(chip),
                     "core <vector0> {; V %big <- div %big, %big; V %a <- mul %a, %a; }");
        require_near(busy("V"), 2 * start + 256 * chip->division_cycles + 1);
        require_near(figure("microseconds"),
                     chip->launch_us + figure("cycles") / chip->clock_ghz / 1000);
    }
}

TEST(m_does_a_product_of_16_cubed_in_a_cycle) {
    static const struct {
        const char *factor, *sum;
        enum tile_element element;
    } types[] = {{"f16", "f32", TILE_F16}, {"i8", "i32", TILE_I8}, {"f32", "f32", TILE_F32}};
    for (size_t i = 0; i < n_chips * COUNT_OF(types); i++) {
        const struct chip *chip = &chips[i / 3];
        const char *factor = types[i % 3].factor, *sum = types[i % 3].sum;
        expect_clean(timed(chip), format_sketch("%%p: %s[64, 128] = buffer <l0a, 0, 1>;"
                                                "%%q: %s[128, 32] = buffer <l0b, 0, 1>;"
                                                "%%r: %s[64, 32] = buffer <l0c, 0, 1>;"
                                                "core <cube> {; M %%r <- dot %%p, %%q, %s 0;"
                                                "MTE1 %%l0a <- copy %%l1; }",
                                                factor, factor, sum, sum));
        require_near(busy("M"), chip->startup_cycles[PIPE_M] +
                                    4 * 8 * 2 / chip->cube_rate[types[i % 3].element]);
        require_near(busy("MTE1"),
                     chip->startup_cycles[PIPE_MTE1] + 1024 / chip->l0_bytes_per_cycle);
    }
}

TEST(copies_share_the_bandwidth_of_gm) {
    static const char sketch[] =
        "core <vector> {; %i: i64 = launch <first>; %p: ptr = addptr %x, %i <8192>;"
        "%t: f32[2048] = view %big <0, 1>; MTE2 %t <- load_block %p, true, f32 0, ROW; }";
    for (size_t i = 0; i < n_chips * 3; i++) {
        const struct chip *chip = &chips[i / 3];
        const uint32_t counts[] = {1, 4, 2 * (uint32_t)chip->n_groups}, n = counts[i % 3];
        double rate = fmin(chip->gm_bytes_per_cycle, chip->gm_bytes_per_ns / chip->clock_ghz / n);
        expect_clean(((struct trial){chip->name, n}), sketch);
        require_near(busy("MTE2"), chip->startup_cycles[PIPE_MTE2] + 8192 / rate);
        require(figure("gm_bytes") == 8192.0 * n && figure("l2_bytes") == 0);
    }
}

TEST(a_block_that_was_copied_before_comes_from_l2) {
    for (const struct chip *chip = chips; chip < chips + n_chips; chip++) {
        struct trial trial = timed(chip);
        trial.n_programs = 2 * (uint32_t)chip->n_groups;
        expect_clean(trial,
                     "core <vector> {; %i: i64 = launch <first>; %p: ptr = addptr %x, %i <65536>;"
                     "MTE2 %big <- load_block %p, true, f32 0, ROW;"
                     "MTE2 %big <- load_block %p, true, f32 0, ROW; }");
        double part = chip->clock_ghz * trial.n_programs, most = chip->gm_bytes_per_cycle;
        require_near(busy("MTE2"), 2 * chip->startup_cycles[PIPE_MTE2] +
                                       65536 / fmin(most, chip->gm_bytes_per_ns / part) +
                                       65536 / fmin(most, chip->l2_bytes_per_ns / part));
        require(figure("gm_bytes") == 65536.0 * trial.n_programs &&
                figure("l2_bytes") == figure("gm_bytes"));
    }
}

TEST(what_is_larger_than_l2_misses_again) {
    static const char sketch[] =
        "core <vector0> {; for i64 0, i64 2, i64 1 (%round: i64) {;"
        "for i64 0, %n, i64 1 (%i: i64) {; %p: ptr = addptr %x, %i <65536>;"
        "MTE2 %big <- load_block %p, true, f32 0, ROW; }; }; }";
    struct trial trial = timed(chips);
    trial.n = (int64_t)chips->l2_bytes / 65536 / 2;
    expect_clean(trial, sketch);
    require(figure("l2_bytes") == 65536.0 * (double)trial.n);
    trial.n *= 3;
    expect_clean(trial, sketch);
    require(figure("l2_bytes") == 0);
}

TEST(pipes_overlap_unless_a_flag_joins_them) {
    static const char form[] = "core <vector0> {; MTE2 %%big <- load_block %%x, true, f32 0, ROW;"
                               "%s; V %%big <- math %%big \"exp\"; }";
    const double issuing = 10;
    expect_clean(timed(chips), format_sketch(form, ""));
    require(fabs(figure("cycles") - fmax(busy("V"), busy("MTE2"))) < issuing);
    expect_clean(timed(chips), format_sketch(form, "sync <MTE2, V, 0>"));
    require(fabs(figure("cycles") - busy("V") - busy("MTE2")) < issuing);
    require(fabs(cycles_of("V", "waiting_cycles") - busy("MTE2")) < issuing);
}

TEST(what_is_under_way_at_a_fault_counts_until_then) {
    expect(timed(chips), "deadlock", "",
           "core <vector0> {; !wait_flag <V, MTE3, 0>; V %big <- copy f32 0; }");
    require(cycles_of("MTE3", "waiting_cycles") >= busy("V") && busy("V") > 256);
}

/* The stages alternate between M and V, in units of 1024 cycles and a start-up. */
static void add_stage(struct buf cores[2], int stage, int turn) {
    static const int costs[] = {2, 3, 2, 1};
    static const char *const ends[] = {"M, vector", "V, cube"}, *const from[] = {"vector, M",
                                                                                 "cube, V"};
    struct buf *out = &cores[stage % 2];
    if (turn < 0 || turn >= 8)
        return;
    if (stage > 0)
        buf_printf(out, "wait_flag <%s, %d>;", from[stage % 2], 4 * (stage - 1) + turn % 4);
    for (int i = 0; i < costs[stage]; i++)
        buf_puts(out, stage % 2 ? "V %big <- math %big \"exp\";" : "M %r <- dot %p, %q, f32 0;");
    if (stage < 3)
        buf_printf(out, "set_flag <%s, %d>;", ends[stage % 2], 4 * stage + turn % 4);
}

TEST(four_stages_take_57_units_in_order_41_unrolled_and_34_skewed) {
    static const struct {
        int depth, skew;
        double units;
    } schedules[] = {{1, 0, 57}, {2, 0, 41}, {1, 1, 34}};
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        struct buf cores[2] = {0}, sketch = {0};
        for (int step = 0; step < 12; step += schedules[i].depth)
            for (int stage = 0; stage < 4; stage++)
                for (int j = 0; j < schedules[i].depth; j++)
                    add_stage(cores, stage, step + j - stage * schedules[i].skew);
        buf_printf(
            &sketch,
            "%%p: f16[128, 256] = buffer <l0a, 0, 1>; %%q: f16[256, 128] = buffer <l0b, 0, 1>;"
            "%%r: f32[128, 128] = buffer <l0c, 0, 1>; core <cube> {; %s }; core <vector> {; %s }",
            cores[0].data, cores[1].data);
        expect_clean(timed(chips), sketch.data);
        double m = busy("M") / 32, v = 1024 + chips->startup_cycles[PIPE_V];
        require(figure("cycles") >= schedules[i].units * fmin(m, v) &&
                figure("cycles") <= schedules[i].units * fmax(m, v) + 10);
        require(fabs(m - v) * schedules[i].units < m); /* so no other count fits */
        buf_free(&cores[0]);
        buf_free(&cores[1]);
        buf_free(&sketch);
    }
}

TEST(timing_only_takes_the_same_time_and_writes_nothing) {
    static const char *const names[] = {"exp.pipe", "product-a2.pipe", "product-950.pipe"};
    static const union tensor zeros[3];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct buf text = stored_program(names[i]);
        const struct slice whole = {text.data, text.size};
        memset(tensors, 0, sizeof tensors);
        require(run_text((struct trial){.n = 7, .flags = ISOTILE_TIMING_ONLY}, whole) ==
                ISOTILE_OK);
        require(memcmp(tensors[0].i8, zeros[0].i8, TENSOR_BYTES) == 0 &&
                memcmp(tensors[2].i8, zeros[2].i8, TENSOR_BYTES) == 0);
        double cycles = figure("cycles");
        require(run_text((struct trial){.n = 7}, whole) == ISOTILE_OK);
        require(figure("cycles") == cycles);
        buf_free(&text);
    }
}

TEST(timing_only_follows_scalars_from_gm_and_finds_deadlocks_but_no_races) {
    tensors[0].i32[0] = 5;
    expect_clean(timed(chips), "core <vector0> {; S %count: i32 = load %x, true, i32 0;"
                               "for i32 0, %count, i32 1 (%i: i32) {; V %a <- neg %a; }; }");
    require(cycles_of("V", "instructions") == 5);
    expect(timed(chips), "deadlock", "", "core <vector0> {; !wait_flag <V, MTE3, 0>; }");
    expect(timed(chips), "illegal instruction", "", "core <vector0> {; !V %a <- copy %w; }");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(v_takes_its_start_up_and_some_cycles_for_each_256_bytes),
        cmocka_unit_test(m_does_a_product_of_16_cubed_in_a_cycle),
        cmocka_unit_test(copies_share_the_bandwidth_of_gm),
        cmocka_unit_test(a_block_that_was_copied_before_comes_from_l2),
        cmocka_unit_test(what_is_larger_than_l2_misses_again),
        cmocka_unit_test(pipes_overlap_unless_a_flag_joins_them),
        cmocka_unit_test(what_is_under_way_at_a_fault_counts_until_then),
        cmocka_unit_test(four_stages_take_57_units_in_order_41_unrolled_and_34_skewed),
        cmocka_unit_test(timing_only_takes_the_same_time_and_writes_nothing),
        cmocka_unit_test(timing_only_follows_scalars_from_gm_and_finds_deadlocks_but_no_races),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
