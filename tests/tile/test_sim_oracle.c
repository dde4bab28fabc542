/* Random straight-line programs for one group, judged by a plain transitive closure of the ordering
 * rules. For a longer search, set ISOTILE_TEST_ROUNDS. */
#include "tile/pipes.h"

#include <stdio.h>

enum {
    MOST_EVENTS = 64, /* a row of a relation is one word */
    N_CORES = 3,      /* the cube core first */
    N_CELLS = 12      /* of a memory that are used */
};

enum pipe {
    S,
    MTE2,
    V,
    MTE3,
    M,
    FIX,
    ALL
};
static const char *const pipe_names[] = {"S", "MTE2", "V", "MTE3", "M", "FIX", "ALL"};
static const enum pipe pipes_of[2][4] = {{S, MTE2, M, FIX}, {S, MTE2, V, MTE3}};

enum verdict {
    CLEAN,
    RACE,
    DOUBLE_SET,
    DEADLOCK,
    LEFT_SET,
    VERDICT_COUNT
};
static const char *const verdict_names[] = {"none", "race", "double set", "deadlock",
                                            "flag left set"};

/* Four-byte cells: those of %y in the lowest 16 bits, and then those of each core's memory. */
typedef uint64_t cells;

struct event {
    enum {
        WORK,
        SET,
        WAIT,
        BARRIER
    } kind;
    int core;
    enum pipe pipe;
    cells reads, writes;
    int flags[2], n_flags;
    char text[256];
};

struct program {
    bool is_950;
    struct event events[MOST_EVENTS];
    int n_events, ids[2][ALL][ALL], n_ids[2]; /* between the cores, in each direction */
    uint64_t seed;
};

static int below(struct program *p, int bound) {
    return (int)random_below(&p->seed, (size_t)bound);
}

static enum pipe any_pipe(struct program *p, int core) {
    return pipes_of[core > 0][below(p, 4)];
}

static struct event *add(struct program *p, struct event event, const char *text) {
    require(p->n_events < MOST_EVENTS);
    snprintf(event.text, sizeof event.text, "%s", text);
    p->events[p->n_events] = event;
    return &p->events[p->n_events++];
}

/* Two cells. In L0C they are in one row, and so are neighbours as they would be in UB. */
struct pair {
    int first, stride;
};

static struct pair any_pair(struct program *p) {
    return (struct pair){below(p, N_CELLS - 3), 1 + below(p, 3)};
}

static cells cells_of(struct pair pair, int memory) {
    return ((cells)1 << pair.first | (cells)1 << (pair.first + pair.stride)) << 16 * memory;
}

static void add_work(struct program *p, int core, enum pipe pipe) {
    static const char *const texts[] = {
        [S] = "S %to <- copy f32 1",
        [MTE2] = "MTE2 %to <- load_block %p, true, f32 0, i64 0, %s, i64 0, i64 0, i64 1, i64 2",
        [V] = "V %to <- neg %from",
        [MTE3] = "MTE3 store_block %p, true, %from, i64 0, %s, i64 0, i64 0, i64 1, i64 2",
        [M] = "M %to <- copy f32 1",
        [FIX] = "FIX store_block %p, true, %from, i64 0, %s, i64 0, i64 0, i64 1, i64 2"};
    struct pair from = any_pair(p), to = any_pair(p), far = any_pair(p);
    bool stores = pipe == MTE3 || pipe == FIX;
    const char *buffer = core ? "a" : "l0c";
    add(p,
        (struct event){WORK, core, pipe,
                       pipe == MTE2          ? cells_of(far, 0)
                       : stores || pipe == V ? cells_of(from, 1 + core)
                                             : 0,
                       stores ? cells_of(far, 0) : cells_of(to, 1 + core)},
        format_sketch(
            "%%from: f32[1, 2] = view %%%s <%d, 0, %d>; %%to: f32[1, 2] = view %%%s <%d, 0, %d>;"
            "%%p: ptr = addptr %%y, i32 %d <4>; %%s: i64 = constant <%d>; %s",
            buffer, from.first, from.stride, buffer, to.first, to.stride, far.first, 4 * far.stride,
            texts[pipe]));
}

static void add_barrier(struct program *p, int core, enum pipe pipe) {
    add(p, (struct event){BARRIER, core, pipe}, format_sketch("barrier <%s>", pipe_names[pipe]));
}

static void add_flag(struct program *p, int core, enum pipe from, enum pipe to) {
    int id = below(p, 3), flag = ((core * ALL + (int)from) * ALL + (int)to) * 3 + id;
    add(p, (struct event){SET, core, from, .flags = {flag}, 1},
        format_sketch("set_flag <%s, %s, %d>", pipe_names[from], pipe_names[to], id));
    add(p, (struct event){WAIT, core, to, .flags = {flag}, 1},
        format_sketch("wait_flag <%s, %s, %d>", pipe_names[from], pipe_names[to], id));
}

/* Between the cube core and both vector cores. An id belongs to one pair of pipes. */
static void add_crossing(struct program *p, bool is_to_cube, enum pipe from, enum pipe to) {
    int *own = &p->ids[is_to_cube][from][to];
    *own = *own ? *own : ++p->n_ids[is_to_cube];
    int id = *own, first = 1000 + 100 * is_to_cube + 2 * id;
    for (int i = 0; i < N_CORES; i++) {
        int core = is_to_cube ? N_CORES - 1 - i : i;
        bool sets = (core > 0) == is_to_cube;
        const char *other = core ? "cube" : "vector";
        add(p,
            (struct event){sets ? SET : WAIT, core, sets ? from : to,
                           .flags = {first + (core == 2), first + 1}, core ? 1 : 2},
            sets ? format_sketch("set_flag <%s, %s, %d>", pipe_names[from], other, id)
                 : format_sketch("wait_flag <%s, %s, %d>", other, pipe_names[to], id));
    }
}

static void add_order(struct program *p, int core, enum pipe pipe, int next_core, enum pipe next) {
    pipe = below(p, 5) ? pipe : any_pipe(p, core);
    next = below(p, 4) ? next : any_pipe(p, next_core);
    if (core && next_core && core != next_core) {
        enum pipe between = any_pipe(p, 0);
        add_crossing(p, true, pipe, between);
        add_crossing(p, false, between, next);
    } else if (core != next_core) {
        add_crossing(p, core > 0, pipe, next);
    } else if (pipe == next || below(p, 8) == 0) {
        add_barrier(p, core, pipe == next ? pipe : ALL);
    } else {
        add_flag(p, core, pipe, next);
    }
}

/* A chain of work that is mostly in order, which is then disturbed a little. */
static void generate(struct program *p) {
    int core = below(p, N_CORES), n_steps = 2 + below(p, 7);
    enum pipe pipe = S;
    *p = (struct program){.seed = p->seed};
    p->is_950 = below(p, 2);
    for (int i = 0; i < n_steps; i++) {
        int next_core = below(p, 4) ? core : below(p, N_CORES);
        enum pipe next = next_core ? any_pipe(p, next_core) : below(p, 2) ? M : FIX;
        if (i > 0 && below(p, 8))
            add_order(p, core, pipe, next_core, next);
        add_work(p, core = next_core, pipe = next);
    }
    for (int n = below(p, 3); n > 0; n--) {
        struct event *a = &p->events[below(p, p->n_events)], *b = &p->events[below(p, p->n_events)];
        struct event moved = *a;
        *a = *b;
        *b = below(p, 2) ? moved : *b;
    }
}

static bool has_flag(const struct event *event, int flag) {
    return (event->n_flags > 0 && event->flags[0] == flag) ||
           (event->n_flags > 1 && event->flags[1] == flag);
}

/* The set or wait of a flag that has so many before it, or -1. */
static int find_nth(const struct program *p, unsigned kind, int flag, int n_before) {
    for (int i = 0; i < p->n_events; i++)
        if (p->events[i].kind == kind && has_flag(&p->events[i], flag) && n_before-- == 0)
            return i;
    return -1;
}

static int count_before(const struct program *p, int at, int flag) {
    int n = 0;
    for (int i = 0; i < at; i++)
        n += p->events[i].kind == p->events[at].kind && has_flag(&p->events[i], flag);
    return n;
}

/* For `a` earlier than `b` in the text of one core. */
static bool rules_order(const struct program *p, const struct event *a, const struct event *b) {
    if (a->pipe == ALL || b->pipe == ALL || (a->kind == WAIT && a->pipe == S))
        return true;
    return a->pipe == b->pipe && (a->kind == BARRIER || b->kind == BARRIER || a->kind == WAIT ||
                                  b->kind == SET || a->pipe == S || (a->pipe == V && p->is_950));
}

static void close_transitively(uint64_t *after, int n) {
    for (int k = 0; k < n; k++)
        for (int i = 0; i < n; i++)
            after[i] |= after[i] >> k & 1 ? after[k] : 0;
}

/* `after` is happens-before. `starts_after` adds that a pipe issues in order. */
static void relate(const struct program *p, uint64_t *after, uint64_t *starts_after) {
    for (int i = 0; i < p->n_events; i++) {
        const struct event *a = &p->events[i];
        for (int j = i + 1; j < p->n_events; j++) {
            const struct event *b = &p->events[j];
            after[i] |= (uint64_t)(a->core == b->core && rules_order(p, a, b)) << j;
            starts_after[i] |= (uint64_t)(a->core == b->core && a->pipe == b->pipe) << j;
        }
        for (int f = 0; a->kind == SET && f < a->n_flags; f++) {
            int wait = find_nth(p, WAIT, a->flags[f], count_before(p, i, a->flags[f]));
            after[i] |= wait < 0 ? 0 : (uint64_t)1 << wait;
        }
        starts_after[i] |= after[i];
    }
    close_transitively(after, p->n_events);
    close_transitively(starts_after, p->n_events);
}

/* A bit for each fault that the program has. */
static unsigned judge(const struct program *p) {
    uint64_t after[MOST_EVENTS] = {0}, starts_after[MOST_EVENTS] = {0};
    unsigned faults = 0;
    relate(p, after, starts_after);
    for (int i = 0; i < p->n_events; i++) {
        const struct event *a = &p->events[i];
        faults |= (unsigned)(starts_after[i] >> i & 1) << DEADLOCK;
        for (int j = 0; j < i; j++) {
            const struct event *b = &p->events[j];
            bool conflict = (a->writes & (b->reads | b->writes)) || (a->reads & b->writes);
            faults |= (unsigned)(conflict && !(after[i] >> j & 1) && !(after[j] >> i & 1)) << RACE;
        }
        for (int f = 0; f < a->n_flags; f++) {
            int flag = a->flags[f], n = count_before(p, i, flag);
            if (find_nth(p, a->kind == SET ? WAIT : SET, flag, n) < 0)
                faults |= 1U << (a->kind == SET ? LEFT_SET : DEADLOCK);
            int last_wait = find_nth(p, WAIT, flag, n - 1);
            if (a->kind == SET && n > 0 && (last_wait < 0 || !(after[last_wait] >> i & 1)))
                faults |= 1U << DOUBLE_SET;
        }
    }
    return faults;
}

static struct buf sketch_of(const struct program *p) {
    static const char *const openings[N_CORES] = {"core <cube> {; M %l0c <- copy f32 0;",
                                                  "core <vector0> {; V %a <- copy f32 0;",
                                                  "core <vector1> {; V %a <- copy f32 0;"};
    struct buf sketch = {0};
    for (int core = 0; core < N_CORES; core++) {
        buf_printf(&sketch, "%s barrier <ALL>;", openings[core]);
        for (int i = 0; i < p->n_events; i++)
            if (p->events[i].core == core)
                buf_printf(&sketch, "%s;", p->events[i].text);
        buf_puts(&sketch, "};");
    }
    require(!sketch.failed);
    return sketch;
}

TEST(the_simulator_finds_a_fault_of_the_closure_or_neither_has_one) {
    const char *rounds = getenv("ISOTILE_TEST_ROUNDS");
    size_t counts[VERDICT_COUNT] = {0};
    static struct program p = {.seed = 11};
    for (size_t n = 1500 * (rounds ? strtoul(rounds, NULL, 10) : 1); n > 0; n--) {
        generate(&p);
        struct buf sketch = sketch_of(&p);
        unsigned faults = judge(&p), verdict = 0;
        run_sketch(p.is_950 ? A950 : A2, sketch.data);
        while (verdict < VERDICT_COUNT && strcmp(outcome.fault, verdict_names[verdict]) != 0)
            verdict++;
        if (!((faults ? faults : 1U << CLEAN) >> verdict & 1)) {
            fprintf(stderr, "%s\nhas the faults 0x%x\n", sketch.data, faults);
            unit_fail(__FILE__, __LINE__, verdict == CLEAN ? "no finding" : outcome.err.message);
        }
        counts[verdict]++;
        buf_free(&sketch);
    }
    for (size_t i = 0; i < VERDICT_COUNT; i++)
        require(counts[i] >= 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_simulator_finds_a_fault_of_the_closure_or_neither_has_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
