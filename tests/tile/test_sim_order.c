/* The ordering rules of docs/pipe-simulator.md, each with and without the order that it gives. */
#include "tile/pipes.h"

#include <math.h>

static const char *const chip_names[] = {"ascend-a2", "ascend-a3", "ascend-950"};

/* Load, exp in place and store, over two slots. Each argument is a piece's mark, or `// `. */
static const char *two_slots(const char *primes, const char *frees, const char *drains) {
    return format_sketch("%%t: f32[64] = buffer <ub, 1024, 2>; core <vector0> {;"
                         "%sset_flag <MTE3, MTE2, 0>; %sset_flag <MTE3, MTE2, 1>;"
                         "for i64 0, %%n, i64 1 (%%i: i64) {;"
                         "  %%at: ptr = addptr %%x, %%i <256>;"
                         "  %swait_flag %%i <MTE3, MTE2, 0, 2>;"
                         "  MTE2 %%t[%%i] <- load_block %%at, true, f32 0, ROW;"
                         "  sync %%i <MTE2, V, 0, 2>;"
                         "  V %%t[%%i] <- math %%t[%%i] \"exp\";"
                         "  sync %%i <V, MTE3, 0, 2>;"
                         "  MTE3 store_block %%at, true, %%t[%%i], ROW;"
                         "  %sset_flag %%i <MTE3, MTE2, 0, 2>;"
                         "};"
                         "%swait_flag <MTE3, MTE2, 0>; %swait_flag <MTE3, MTE2, 1>; }",
                         primes, primes, frees, frees, drains, drains);
}

TEST(two_slots_are_clean_only_when_primed_freed_and_drained) {
    static const int64_t trips[] = {0, 1, 2, 3, 5};
    for (size_t i = 0; i < COUNT_OF(chip_names) * COUNT_OF(trips); i++) {
        struct trial trial = {chip_names[i / COUNT_OF(trips)], .n = trips[i % COUNT_OF(trips)]};
        for (size_t j = 0; j < 400; j++)
            tensors[0].f32[j] = (float)j / 100;
        expect_clean(trial, two_slots("", "", ""));
        for (size_t j = 0; j < 400; j++) {
            double given = (float)j / 100, wanted = (int64_t)j < 64 * trial.n ? exp(given) : given;
            require(fabs(tensors[0].f32[j] - wanted) <= 1e-6 * wanted);
        }
        expect(trial, "deadlock", "<MTE3, MTE2, 0>", two_slots("// ", "", ""));
        expect(trial, "flag left set", "<MTE3, MTE2, 0>", two_slots("", "", "// "));
        require(json_array_size(json_object_get(outcome.report, "findings")) == 2);
        if (trial.n <= 2) {
            expect_clean(trial, two_slots("// ", "// ", "// "));
            continue;
        }
        expect(trial, "race", "byte 1024 of ub", two_slots("// ", "// ", "// "));
    }
}

TEST(one_pipe_needs_a_barrier_between_overlapping_accesses) {
    expect_needed(A2, "race", "needs a barrier", /* read after write */
                  "core <vector0> {; !V %a <- copy f32 1; +barrier <V>; !V %b <- neg %a; }");
    expect_needed(A2, "race", "with the read by V", /* write after read */
                  "core <vector0> {; V %a <- copy f32 1; barrier <V>;"
                  "!V %b <- neg %a; +barrier <V>; !V %a <- copy f32 2; }");
    expect_needed(A2, "race", "with the read by V", /* which its own read must not hide */
                  "core <vector0> {; V %a <- copy f32 1; barrier <V>;"
                  "!V %b <- neg %a; +barrier <V>; !V %a <- neg %a; }");
    for (size_t i = 0; i < COUNT_OF(chip_names); i++) {
        struct trial trial = {chip_names[i]};
        expect_needed(trial, "race", "with the write by MTE2",
                      "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW;"
                      "+barrier <MTE2>; !MTE2 %a <- load_block %y, true, f32 0, ROW; }");
        expect_needed(trial, "race", "byte 0 of y",
                      "core <vector0> {; V %a <- copy f32 1; sync <V, MTE3, 0>;"
                      "!MTE3 store_block %y, true, %a, ROW; +barrier <MTE3>;"
                      "!MTE3 store_block %y, true, %a, ROW; }");
    }
    expect_clean(A2, "core <vector0> {; V %a <- copy f32 1; barrier <V>;"
                     "V %b <- neg %a; V %c <- neg %a; }");
}

TEST(s_and_the_950s_v_keep_their_order) {
    expect_clean(A2, "core <vector0> {; S %a <- copy f32 1; S %b <- neg %a; S %a <- neg %b; }");
    expect_clean(A950, "core <vector0> {; V %a <- copy f32 1; V %b <- neg %a; V %a <- neg %b; }");
}

TEST(m_keeps_its_order_from_ten_blocks_on) {
    static const char form[] =
        "%%p: f32[%d, 16] = buffer <l1, 1024, 1>; %%q: f32[%d, 16] = buffer <l0a, 0, 1>;"
        "%%r: f32[%d, 16] = buffer <l0c, 0, 1>; core <cube> {;"
        "MTE2 %%p <- load_block %%x, true, f32 0, i64 64, i64 4, i64 0, i64 0, i64 256, i64 16;"
        "MTE2 %%l1 <- load_block %%x, true, f32 0, i64 64, i64 4, i64 0, i64 0, i64 16, i64 16;"
        "sync <MTE2, MTE1, 0>; MTE1 %%q <- copy %%p; MTE1 %%l0b <- copy %%l1; sync <MTE1, M, 0>;"
        "!M %%r <- dot %%q, %%l0b, f32 0; %s; !M %%r <- dot %%q, %%l0b, %%r; }";
    expect_needed(A2, "race", "of l0c", format_sketch(form, 128, 128, 128, "+barrier <M>"));
    expect_needed(A950, "race", "of l0c", format_sketch(form, 128, 128, 128, "+barrier <M>"));
    expect_clean(A2, format_sketch(form, 256, 256, 256, ""));
}

TEST(a_flag_orders_all_before_its_set_with_all_after_its_wait) {
    expect_needed(A2, "race", "need a flag",
                  "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW;"
                  "MTE2 %b <- load_block %x, true, f32 0, ROW; +sync <MTE2, V, 6>;"
                  "V %c <- copy f32 0; !V %a <- copy f32 0; }");
    expect(A2, "race", "",
           "core <vector0> {; set_flag <MTE2, V, 0>; !MTE2 %a <- load_block %x, true, f32 0, ROW;"
           "wait_flag <MTE2, V, 0>; !V %a <- copy f32 0; }");
    expect(A2, "race", "",
           "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW; set_flag <MTE2, V, 0>;"
           "!V %a <- copy f32 0; wait_flag <MTE2, V, 0>; }");
    expect(A2, "race", "",
           "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW; sync <MTE2, MTE3, 0>;"
           "sync <V, MTE2, 0>; !V %a <- copy f32 0; }");
}

TEST(order_is_transitive_and_a_set_alone_is_no_barrier) {
    expect_needed(A2, "race", "",
                  "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW;"
                  "sync <MTE2, MTE3, 0>; +sync <MTE3, V, 0>; !V %a <- copy f32 0; }");
    expect_needed(A2, "race", "",
                  "core <vector0> {; !V %a <- copy f32 0; sync <V, MTE3, 0>; +sync <MTE3, V, 0>;"
                  "!V %a <- copy f32 1; }");
}

TEST(time_never_gives_order) {
    static const char *const accesses[][2] = {
        {"MTE2 %a <- load_block %x, true, f32 0, ROW", "V %b <- neg %a"},
        {"MTE2 %a <- load_block %x, true, f32 0, ROW", "V %a <- copy f32 1"},
        {"MTE3 store_block %y, true, %a, ROW", "V %a <- copy f32 1"}};
    static const char *const delays[] = {
        "V %big <- copy f32 0; barrier <V>",
        "MTE2 %big <- load_block %x, true, f32 0, ROW; barrier <MTE2>;"
        "MTE3 store_block %z, true, %c, ROW; barrier <MTE3>"};
    for (size_t i = 0; i < COUNT_OF(accesses) * 8; i++)
        expect(
            ((struct trial){.n = i & 4 ? 20 : 0}), "race", "byte 0 of ub",
            format_sketch("core <vector0> {; V %%a <- copy f32 0; V %%c <- copy f32 0;"
                          "barrier <ALL>; for i64 0, %%n, i64 1 (%%i: i64) {; %s; }; !%s; !%s; }",
                          delays[i >> 1 & 1], accesses[i / 8][i & 1], accesses[i / 8][~i & 1]));
    expect(A2, "race", "",
           "core <vector0> {; !V %a <- copy f32 0; for i64 0, i64 9999, i64 1 (%i: i64) {; };"
           "!MTE2 %a <- load_block %x, true, f32 0, ROW; }");
}

TEST(a_barrier_orders_its_pipe_or_its_core_and_no_more) {
    expect_needed(A2, "race", "",
                  "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW; barrier <MTE2>;"
                  "barrier <V>; barrier <S>; +barrier <ALL>; !V %a <- copy f32 0; }");
    expect(A2, "race", "",
           "core <vector0> {; !V %a <- copy f32 0; barrier <MTE2>; !V %a <- copy f32 1; }");
    expect(A2, "race", "byte 0 of y",
           "core <vector0> {; !S store %y, true, f32 1; barrier <ALL>; };"
           "core <vector1> {; barrier <ALL>; !S store %y, true, f32 2; }");
}

TEST(a_wait_on_s_holds_the_whole_core) {
    expect_needed(A2, "race", "",
                  "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW;"
                  "+sync <MTE2, S, 0>; !V %a <- copy f32 0; }");
    expect(A2, "race", "",
           "core <vector0> {; !MTE2 %a <- load_block %x, true, f32 0, ROW; set_flag <MTE2, S, 0>;"
           "!V %a <- copy f32 0; wait_flag <MTE2, S, 0>; }");
}

TEST(the_core_waits_for_what_s_reads_and_not_for_what_it_writes) {
    expect_needed(A2, "race", "",
                  "core <vector0> {; !S %a <- copy f32 1; +sync <S, V, 0>; !V %b <- neg %a; }");
    expect_clean(A2, "core <vector0> {; V %a <- copy f32 1; sync <V, S, 0>;"
                     "%one: f32[1] = view %a <0, 0>; S %v: f32 = copy %one; V %a <- copy %v; }");
}

TEST(a_cube_set_reaches_both_vector_cores) {
    for (size_t i = 0; i < COUNT_OF(chip_names); i++)
        expect_needed(((struct trial){chip_names[i]}), "race", "byte 0 of y",
                      "core <cube> {; !S store %y, true, f32 1; +set_flag <S, vector, 13>; };"
                      "core <vector> {; +wait_flag <cube, MTE2, 13>;"
                      "!MTE2 %a <- load_block %y, true, f32 0, ROW; }");
    expect(
        A2, "flag left set", "vector core 1",
        "core <cube> {; !set_flag <S, vector, 0>; }; core <vector0> {; wait_flag <cube, S, 0>; }");
}

TEST(a_cube_wait_needs_both_vector_cores) {
    expect_needed(A2, "deadlock", "<vector, MTE2, 3>",
                  "core <cube> {; !wait_flag <vector, MTE2, 3>; };"
                  "core <vector0> {; set_flag <MTE3, cube, 3>; };"
                  "core <vector1> {; +set_flag <MTE3, cube, 3>; }");
    expect_needed(A2, "race", "byte 4 of y",
                  "core <cube> {; +wait_flag <vector, S, 0>; %p: ptr = addptr %y, i32 1 <4>;"
                  "!S %v: f32 = load %p, true, f32 0; };"
                  "core <vector> {; %i: i32 = sub_core; %p: ptr = addptr %y, %i <4>;"
                  "!S store %p, true, f32 1; +set_flag <S, cube, 0>; }");
}

TEST(only_the_950_has_flags_for_one_vector_core) {
    static const char sketch[] =
        "core <cube> {; !wait_flag <vector0, S, 0>; +set_flag <S, vector1, 0>; };"
        "core <vector0> {; S store %y, true, f32 1; set_flag <S, cube, 0>; };"
        "core <vector1> {; +wait_flag <cube, S, 0>; S store %y, true, f32 2; }";
    expect_clean(A950, sketch);
    expect(A2, "error", "both vector cores", sketch);
}

TEST(two_pipes_may_not_compete_for_one_flag) {
    expect_needed(A950, "race", "an id of its own",
                  "core <cube> {; set_flag <S, vector0, 0>; wait_flag <vector0, S, 0>;"
                  "set_flag <S, vector0, 0>; };"
                  "core <vector0> {; !wait_flag <cube, V, 0>; set_flag <V, cube, 0>;"
                  "+sync <V, MTE2, 0>; !wait_flag <cube, MTE2, 0>; }");
}

TEST(a_set_must_follow_the_last_wait) {
    expect(A2, "double set", "<V, MTE3, 2>",
           "core <vector0> {; !set_flag <V, MTE3, 2>; !set_flag <V, MTE3, 2>; }");
    expect_needed(A2, "double set", "after its last wait", /* which ended long ago */
                  "core <vector0> {; set_flag <V, MTE3, 2>; !wait_flag <V, MTE3, 2>;"
                  "V %big <- copy f32 0; +sync <MTE3, V, 0>;"
                  "!set_flag <V, MTE3, 2>; wait_flag <V, MTE3, 2>; }");
    expect_needed(A2, "double set", "<M, vector, 0>",
                  "core <cube> {; set_flag <M, vector, 0>; +wait_flag <vector, M, 0>;"
                  "!set_flag <M, vector, 0>; };"
                  "core <vector> {; wait_flag <cube, V, 0>; +set_flag <V, cube, 0>;"
                  "wait_flag <cube, V, 0>; }");
    expect_clean(A2, "core <vector> {; sync <V, MTE3, 0>; sync <V, MTE3, 1>; sync <V, MTE2, 0>;"
                     "sync <MTE2, MTE3, 0>; }");
}

TEST(flag_ids_are_limited) {
    expect(A2, "illegal instruction", "0 to 6", "core <vector0> {; !set_flag <V, MTE3, 7>; }");
    expect(A950, "illegal instruction", "0 to 13", "core <cube> {; !set_flag <M, vector, 14>; }");
    static const char turning[] = "core <vector0> {; sync %n <V, MTE3, 5, 3>; }";
    expect_clean(((struct trial){.n = 4}), turning);
    expect(((struct trial){.n = -1}), "illegal instruction", "<V, MTE3, 7>", turning);
}

TEST(a_deadlock_names_the_waits) {
    expect(A2, "deadlock", "no pipe of group 0 can move",
           "core <vector0> {; !wait_flag <V, MTE2, 0>; set_flag <MTE2, V, 0>;"
           "!wait_flag <MTE2, V, 0>; set_flag <V, MTE2, 0>; }");
    expect(A2, "deadlock", "the cube core",
           "core <cube> {; !wait_flag <vector, FIX, 0>; set_flag <FIX, vector, 0>; };"
           "core <vector> {; !wait_flag <cube, V, 0>; set_flag <V, cube, 0>; }");
    expect_clean(A2, "core <vector0> {; wait_flag <V, MTE2, 0>; set_flag <V, MTE2, 0>; }");
    expect(A2, "deadlock", "", "core <vector0> {; !wait_flag <V, S, 0>; set_flag <V, S, 0>; }");
    expect(A2, "deadlock", "",
           "core <vector0> {; !wait_flag <V, MTE2, 0>; barrier <ALL>; set_flag <V, MTE2, 0>; }");
    expect(((struct trial){.n_programs = 5}), "deadlock", "group 3",
           "core <cube> {; %first: i64 = launch <first>; %is: i1 = eq %first, i64 3;"
           "if %is {; !wait_flag <M, FIX, 0>; } {; }; }");
}

TEST(a_full_queue_stops_the_scalar_unit) {
    static const char sketch[] =
        "core <vector0> {; !wait_flag <MTE2, V, 0>;"
        "for i64 0, %n, i64 1 (%i: i64) {; barrier <V>; }; set_flag <MTE2, V, 0>; }";
    expect_clean(((struct trial){.n = 127}), sketch);
    expect(((struct trial){.n = 128}), "deadlock", "", sketch);
}

TEST(idle_sleeps_until_another_core_sets_a_flag) {
    expect_needed(A2, "deadlock", "is idle",
                  "core <cube> {; for i64 0, i64 500, i64 1 (%i: i64) {; };"
                  "+set_flag <FIX, vector, 1>; };"
                  "core <vector> {; while {; %is: i1 = test_flag <cube, V, 1>;"
                  "%not: i1 = xor %is, true; yield %not; } {; !idle; }; wait_flag <cube, V, 1>; }");
    expect(A2, "race", "", /* to see a flag is not to wait for it */
           "core <cube> {; !S store %y, true, f32 1; set_flag <S, vector, 1>; };"
           "core <vector> {; idle; !S %v: f32 = load %y, true, f32 0; wait_flag <cube, S, 1>; }");
}

TEST(a_race_needs_a_common_byte) {
    static const char views[] =
        "%%bytes: i8[256] = buffer <ub, 0, 1>; core <vector0> {;"
        "%%p: i8[16] = view %%bytes <%d, %d>; %%q: i8[16] = view %%bytes <%d, %d>;"
        "!V %%p <- copy i8 1; !S %%q <- copy i8 2; }";
    expect_clean(A2, format_sketch(views, 3, 1, 19, 1));
    expect(A2, "race", "byte 18 of ub", format_sketch(views, 3, 1, 18, 1));
    expect_clean(A2, format_sketch(views, 0, 2, 1, 2));
    expect_clean(A2, format_sketch(views, 0, 2, 31, -2));
    expect(A2, "race", "byte 30 of ub", format_sketch(views, 0, 2, 75, -3));
    static const char blocks[] =
        "%%t: i8[4, 8] = buffer <ub, 0, 1>; core <cube> {; };"
        "core <vector> {; V %%t <- copy i8 1; sync <V, MTE3, 0>;"
        "%%i: i32 = sub_core; %%p: ptr = addptr %%y, %%i <%d>;"
        "!MTE3 store_block %%p, true, %%t, i64 %d, i64 %d, i64 0, i64 0, i64 4, i64 %d; }";
    expect_clean(A2, format_sketch(blocks, 8, 16, 1, 8));
    expect(A2, "race", "of y", format_sketch(blocks, 7, 16, 1, 8));
    expect_clean(A2, format_sketch(blocks, 7, 16, 1, 7));
    expect_clean(A2, format_sketch(blocks, 1, 4090, 2, 8));
    expect(A2, "race", "byte 4104 of y", format_sketch(blocks, 4104, 4090, 2, 8));
}

TEST(buffers_and_slots_race_where_they_overlap) {
    static const char form[] = "%%t: f32[4] = buffer <ub, %d, 3>; core <vector0> {;"
                               "!V %%b <- copy f32 0; !S %%t[i64 %d] <- copy f32 0; }";
    expect_clean(A2, format_sketch(form, 192, 1));
    expect(A2, "race", "byte 256 of ub", format_sketch(form, 192, 2));
    expect_clean(A2, format_sketch(form, 192, 3));
    expect(A2, "race", "byte 480 of ub", format_sketch(form, 480, 0));
    expect_clean(A2, format_sketch(form, 480, -1));
}

TEST(each_vector_core_has_its_ub_and_each_share_its_workspace) {
    static const char form[] = "%score <vector> {; V %%a <- copy f32 0; sync <V, MTE3, 0>;"
                               "!MTE3 %%w <- copy %%a; }";
    expect_clean(((struct trial){.n_programs = 6}), format_sketch(form, ""));
    expect(A2, "race", "the workspace", format_sketch(form, "core <cube> {; };"));
}

TEST(plain_accesses_do_not_order_groups) {
    const struct trial two = {.n_programs = 2};
    static const char store[] = "core <cube> {; !S store %y, true, i32 1; }";
    expect(two, "race", "only atomics", store);
    expect_clean(A2, store); /* and the launch before is no longer known */
    expect_clean(two, "core <cube> {; S %v: i32 = load %y, true, i32 0; }");
    expect(two, "race", "only atomics",
           "core <cube> {; %id: i32 = launch <id_x>; %is: i1 = eq %id, i32 0; if %is {;"
           "!S %v: i32 = atomic %y, true, i32 1, i32 0 <add>; } {;"
           "!S %v: i32 = load %y, true, i32 0; }; }");
}

/* Program 1 fills y and then raises z[0], which program 0 awaits before it reads y. */
static const char *message_passing(const char *send, const char *receive) {
    tensors[2].i32[0] = 0;
    return format_sketch("core <vector0> {; %%id: i32 = launch <id_x>; %%is: i1 = eq %%id, i32 1;"
                         "if %%is {; V %%big <- copy f32 7; sync <V, MTE3, 0>;"
                         "MTE3 store_block %%y, true, %%big, ROW; %s; } {; %s;"
                         "MTE2 %%a <- load_block %%y, true, f32 0, ROW; sync <MTE2, MTE3, 0>;"
                         "MTE3 store_block %%x, true, %%a, ROW; }; }",
                         send, receive);
}

TEST(atomics_pass_a_message_between_groups) {
    const struct trial two = {.n_programs = 2, .step_limit = 100000};
    static const char send[] =
        "sync <MTE3, S, 0>; S %old: i32 = atomic %z, true, i32 1, i32 0 <exchange>";
    static const char poll[] = "S %seen: i32 = atomic %z, true, i32 1, i64 -1 <poll>";
    static const char spin[] = "while {; S %seen: i32 = atomic %z, true, i32 0, i32 0 <load>;"
                               "%not: i1 = eq %seen, i32 0; yield %not; } {; }";
    const char *const receivers[] = {poll, spin};
    for (size_t i = 0; i < COUNT_OF(receivers); i++) {
        memset(tensors, 0, sizeof tensors);
        expect_clean(two, message_passing(send, receivers[i]));
        require(tensors[0].f32[63] == 7);
        expect(two, "race", "of y", message_passing(strchr(send, ';') + 1, receivers[i]));
    }
    expect(two, "race", "of z",
           message_passing("sync <MTE3, S, 0>; S store %z, true, i32 1", poll));
    expect(two, "race", "of y", /* it gives up too soon */
           message_passing(send, "S %seen: i32 = atomic %z, true, i32 1, i64 10 <poll>"));
    expect(two, "step limit", "", message_passing("", poll));
}

static const char *locked_count(const char *release) {
    tensors[1].i32[0] = tensors[2].i32[0] = 0;
    return format_sketch("core <vector> {; while {;"
                         "S %%old: i32 = atomic %%z, true, i32 1, i32 0 <compare>;"
                         "%%busy: i1 = ne %%old, i32 0; yield %%busy; } {; };"
                         "S %%count: i32 = load %%y, true, i32 0; %%more: i32 = add %%count, i32 1;"
                         "S store %%y, true, %%more; %s; }",
                         release);
}

TEST(a_lock_orders_its_holders_and_one_that_is_kept_meets_the_step_limit) {
    const struct trial trial = {.n_programs = 9, .step_limit = 100000};
    expect_clean(trial, locked_count("S %was: i32 = atomic %z, true, i32 0, i32 0 <exchange>"));
    require(tensors[1].i32[0] == 9);
    expect(trial, "race", "of z", locked_count("S store %z, true, i32 0"));
    expect(trial, "step limit", "100000 steps", locked_count(""));
    require(tensors[1].i32[0] == 1);
}

TEST(an_atomic_on_more_than_32_elements_accumulates_and_orders_nothing) {
    static const char form[] =
        "%%i: i32[%d] = buffer <ub, 0, 1>; %%p: ptr[%d] = buffer <ub, 1024, 1>;"
        "core <vector0> {; %%id: i32 = launch <id_x>; %%is: i1 = eq %%id, i32 0;"
        "S %%i <- iota <0, 1>; S %%p <- addptr %%z, %%i <4>; if %%is {; !S store %%y, true, i32 1;"
        "} {; for i64 0, i64 9999, i64 1 (%%t: i64) {; }; };"
        "S %%i <- atomic %%p, true, i32 1, i32 0 <add>;"
        "if %%is {; } {; !S store %%y, true, i32 2; }; }";
    memset(tensors, 0, sizeof tensors);
    expect_clean(((struct trial){.n_programs = 2}), format_sketch(form, 32, 32));
    expect(((struct trial){.n_programs = 2}), "race", "of y", format_sketch(form, 64, 64));
    require(tensors[2].i32[31] == 4 && tensors[2].i32[63] == 2);
}

TEST(an_endless_loop_meets_the_step_limit) {
    isotile_error *err = &outcome.err;
    static const char loop[] = "core <vector0> {; while {; yield true; } {; }; }";
    expect(((struct trial){.step_limit = 1000}), "step limit", "after 1000 steps", loop);
    expect(((struct trial){.flags = ISOTILE_TIMING_ONLY, .step_limit = 5000}), "step limit", "",
           "core <vector0> {; while {; yield true; } {; V %a <- copy f32 0; barrier <V>; }; }");
    setenv("ISOTILE_STEP_LIMIT", "777", 1);
    expect(A2, "step limit", "after 777 steps", loop);
    expect(((struct trial){.step_limit = 9}), "step limit", "after 9 steps", loop);
    setenv("ISOTILE_STEP_LIMIT", "-1", 1);
    require(run_sketch(A2, loop) == ISOTILE_ERR_INVALID && strstr(err->message, "positive"));
    unsetenv("ISOTILE_STEP_LIMIT");
}

TEST(a_finding_names_the_kernels_source_and_the_programs_line) {
    require(run_sketch(A2, "core <vector0> {; V %a <- copy f32 0 @\"dir/k.py\"31:5;"
                           "S %a <- copy f32 1 @47:5; }") == ISOTILE_ERR_FINDING);
    require(strstr(outcome.err.message, "k.py:31 (pipe line 14)") &&
            strstr(outcome.err.message, "k.py:47 (pipe line 15)"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_slots_are_clean_only_when_primed_freed_and_drained),
        cmocka_unit_test(one_pipe_needs_a_barrier_between_overlapping_accesses),
        cmocka_unit_test(s_and_the_950s_v_keep_their_order),
        cmocka_unit_test(m_keeps_its_order_from_ten_blocks_on),
        cmocka_unit_test(a_flag_orders_all_before_its_set_with_all_after_its_wait),
        cmocka_unit_test(order_is_transitive_and_a_set_alone_is_no_barrier),
        cmocka_unit_test(time_never_gives_order),
        cmocka_unit_test(a_barrier_orders_its_pipe_or_its_core_and_no_more),
        cmocka_unit_test(a_wait_on_s_holds_the_whole_core),
        cmocka_unit_test(the_core_waits_for_what_s_reads_and_not_for_what_it_writes),
        cmocka_unit_test(a_cube_set_reaches_both_vector_cores),
        cmocka_unit_test(a_cube_wait_needs_both_vector_cores),
        cmocka_unit_test(only_the_950_has_flags_for_one_vector_core),
        cmocka_unit_test(two_pipes_may_not_compete_for_one_flag),
        cmocka_unit_test(a_set_must_follow_the_last_wait),
        cmocka_unit_test(flag_ids_are_limited),
        cmocka_unit_test(a_deadlock_names_the_waits),
        cmocka_unit_test(a_full_queue_stops_the_scalar_unit),
        cmocka_unit_test(idle_sleeps_until_another_core_sets_a_flag),
        cmocka_unit_test(a_race_needs_a_common_byte),
        cmocka_unit_test(buffers_and_slots_race_where_they_overlap),
        cmocka_unit_test(each_vector_core_has_its_ub_and_each_share_its_workspace),
        cmocka_unit_test(plain_accesses_do_not_order_groups),
        cmocka_unit_test(atomics_pass_a_message_between_groups),
        cmocka_unit_test(a_lock_orders_its_holders_and_one_that_is_kept_meets_the_step_limit),
        cmocka_unit_test(an_atomic_on_more_than_32_elements_accumulates_and_orders_nothing),
        cmocka_unit_test(an_endless_loop_meets_the_step_limit),
        cmocka_unit_test(a_finding_names_the_kernels_source_and_the_programs_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
