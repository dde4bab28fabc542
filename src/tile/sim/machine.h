/* machine: the state of one simulation, and what its files call of each other.
 *
 * A lane is one pipe of one core: a queue with a vector clock. Its entry for another lane says how
 * many of that lane's instructions and waits are known to have ended. Time decides in which order
 * things are simulated, and never what is known.
 *
 * All memory is the arena's, so a fault leaves at once through `escape`. */
#pragma once

#include "base/buf.h"
#include "tile/run/execute.h"
#include "tile/sim/prepared.h"
#include "tile/sim/record.h"
#include "tile/sim/simulate.h"

enum {
    QUEUE_DEPTH = 128,
    GM_SECTOR_BYTES = 32, /* the least that moves */
    REMEMBERED_BYTES_PER_STEP = 64,
    GROUP_CORES = 1 + CHIP_VECTOR_CORES,
    PIPE_FLAG_COUNT = TILE_PIPE_COUNT * TILE_PIPE_COUNT * CHIP_ALL_PIPE_FLAGS,
    CORE_CLOCKS = 5,
    GROUP_CLOCKS = GROUP_CORES * CORE_CLOCKS
};

/* The scalar unit's clock as an instruction was issued. */
struct snapshot {
    size_t n_holders;
    struct snapshot *next_free;
    uint32_t clock[];
};

struct entry {
    const struct sim_op *own;
    struct snapshot *snapshot; /* NULL if the lane has seen it */
    double issued;
    int64_t *captured;
};

/* What an instruction asks of the chip's shared bandwidth. */
enum traffic_kind {
    MISSES,
    HITS,
    TRAFFIC_KINDS
};

struct lane {
    struct core *core;
    enum tile_pipe pipe; /* PIPE_NONE stands for the scalar unit as it issues, and has no queue */
    uint32_t number, count; /* among the chip's clocks; of its instructions and waits so far */
    uint32_t *clock;
    uint64_t seen_version; /* of the scalar unit's clock */
    struct entry *queue;
    size_t head, n_entries;
    bool is_scheduled, is_working, is_waiting, is_polling;
    double since, polling_since;
    double bytes[TRAFFIC_KINDS]; /* that the instruction at work has yet to move */
};

/* It has one setter, so the cube core has one for each vector core. */
struct flag_state {
    bool is_set;
    uint32_t *clock; /* of the set */
    struct sim_point set_at;
    const struct sim_op *set, *wait; /* the last ones */
    const struct lane *waiter;
    uint32_t waiters_count;
    int64_t surplus; /* sets that have happened, less waits that have been issued */
};

struct core {
    struct group *group;
    size_t kind; /* 0 for the cube core, and then the vector cores */
    size_t index, share;
    const struct tile_op *next; /* NULL once it has issued all */
    int64_t *values;            /* by id */
    double time;
    bool has_news; /* a flag from another core, since the last `idle` */
    uint64_t version;
    struct snapshot *snapshot;
    struct lane lanes[TILE_PIPE_COUNT];
    struct flag_state *pipe_flags; /* by from, to and id */
    char *memories[TILE_SPACE_COUNT];
    isotile_core *runner; /* of compiled Ascend C */
};

struct group {
    struct core cores[GROUP_CORES];
    struct flag_state core_flags[2][CHIP_VECTOR_CORES]
                                [CHIP_ALL_CORE_FLAGS]; /* to vector; to cube */
    size_t index, n_drawn;
};

/* The lane with the earliest time first, and among equals the one that came first. */
struct agenda {
    struct appointment {
        double time;
        uint64_t order;
        struct lane *lane;
    } * items;
    size_t count;
};

/* From keys to pointers, of which none is NULL. A zeroed struct is empty. */
struct table {
    struct table_row {
        uint64_t key;
        void *value;
    } * rows;
    size_t n_rows, n_used;
};

enum access_kind {
    READS,
    WRITES,
    READS_ATOMICALLY,
    UPDATES_ATOMICALLY
};

/* A stretch of GM that grows as long as a gather finds neighbours. */
struct open_run {
    uint64_t address;
    size_t n_bytes;
    enum access_kind kind;
};

struct machine {
    struct tile_run run; /* first, so that the two have one address */
    const struct sim_request *request;
    const struct sim_program *prepared;
    const struct chip *chip;
    isotile_simulation *record;
    struct arena arena;
    jmp_buf own_escape, *escape; /* the second is that of the thread which is running */
    isotile_status status;
    struct buf text; /* of the finding that is being written */
    bool has_values;
    int64_t n_programs;
    size_t n_groups, n_shares, n_clocks;
    struct group *groups;
    char *places; /* the interpreter's memory */
    uint64_t n_steps, step_limit, n_appointments;
    double now;
    struct agenda agenda;
    struct snapshot *free_snapshots;
    size_t spans_capacity, arrows_capacity;
    struct table file_names; /* the record's, by the program's */
    /* The instruction that is being performed. */
    struct lane *lane;
    const struct sim_op *own;
    struct open_run open_run;
    size_t n_runs, n_factors;
    float *factors;
    /* traffic.c */
    struct agenda copies[TRAFFIC_KINDS]; /* by how many bytes each will have had when it ends */
    double served_bytes[TRAFFIC_KINDS], chip_rates[TRAFFIC_KINDS], cached_bytes;
    struct table cached;
    /* shadow.c */
    struct table pages, atomic_clocks;
    struct history *free_histories;
    bool reads_padding;
    /* calls.c */
    struct table calls;
    size_t sites_capacity, highest_ub_byte;
    char *workspace;
    bool is_in_call;
    double call_cycles;
};

/* machine.c */

void *sim_allocate(struct machine *m, size_t n_items, size_t item_bytes);
#define SIM_NEW(m, type, n) ((type *)sim_allocate(m, n, sizeof(type)))

/* For what the current instruction leaves behind. It costs steps, so that their limit also bounds
 * the memory. */
void *sim_remember(struct machine *m, size_t n_items, size_t item_bytes);
_Noreturn void sim_stop(struct machine *m, isotile_status status);

/* Where the key's pointer is kept. The caller sets it if it is NULL. */
void **table_slot(struct machine *m, struct table *table, uint64_t key);

void agenda_add(struct machine *m, struct agenda *agenda, double time, struct lane *lane);
struct lane *agenda_take(struct agenda *agenda);

/* Has the lane looked at then, unless it is already due. */
void sim_schedule(struct machine *m, struct lane *lane, double time);

static inline void clock_join(const struct machine *m, uint32_t *clock, const uint32_t *other) {
    for (size_t i = 0; i < m->n_clocks; i++)
        clock[i] = clock[i] > other[i] ? clock[i] : other[i];
}

/* Without atomics no group learns of another, and a clock has only its own group's lanes. */
static inline uint32_t *clock_entry(const struct machine *m, uint32_t *clock,
                                    const struct lane *lane) {
    return &clock[m->prepared->has_atomics ? lane->number : lane->number % GROUP_CLOCKS];
}

/* Joins what the lane knows and all that it has begun. */
static inline void clock_follow(const struct machine *m, uint32_t *clock, const struct lane *lane) {
    clock_join(m, clock, lane->clock);
    *clock_entry(m, clock, lane) = lane->count;
}

/* Whether `lane` is behind number `count` of `other`. */
static inline bool is_behind(const struct machine *m, const struct lane *lane,
                             const struct lane *other, uint32_t count) {
    if (lane == other && lane->pipe == PIPE_S)
        return true;
    return (m->prepared->has_atomics || lane->core->group == other->core->group) &&
           count <= *clock_entry(m, lane->clock, other);
}

/* A scalar that the current instruction took with it. */
static inline int64_t scalar_of(const struct machine *m, const struct tile_value *value) {
    return tile_get(value->type.element, tile_place(value, m->places), 0);
}

/* scalar.c: issues until the core must wait. */
void sim_issue(struct machine *m, struct core *core);

/* lanes.c */

/* False if the queue is full. */
bool sim_enqueue(struct machine *m, struct core *core, const struct sim_op *own);
void sim_advance(struct machine *m, struct lane *lane);

/* After a fault: the work and the waits that were under way count up to now. */
void sim_account_unfinished(struct machine *m, struct core *core);

/* A barrier on all pipes. False if one still has work. */
bool sim_drain(struct machine *m, struct core *core);

/* What the scalar unit does at once, with its queue empty, between these two. */
void sim_begin_at_once(struct machine *m, struct core *core, const struct sim_op *own);
void sim_end_at_once(struct machine *m, struct core *core, const struct sim_op *own, double cycles);

/* runner.c: the threads on which the cores run compiled Ascend C. */

void sim_issue_calls(struct machine *m, struct core *core);
void sim_end_runners(struct machine *m);

static inline size_t sim_count_blocks(const struct machine *m) {
    return min_size(m->n_shares, (size_t)m->n_programs);
}

/* calls.c: what they call. */

/* A call's work, as an entry holds it. */
struct call_work {
    void (*run)(isotile_core *core, const void *data);
    double cycles;
    uint32_t flags;
    int64_t data[ISOTILE_CALL_MOST_BYTES / sizeof(int64_t)];
};

const struct sim_op *sim_find_call(struct machine *m, struct core *core, const isotile_call *call);

/* Returns its cycles, as sim_perform does. */
double sim_perform_call(struct machine *m, const struct call_work *work);
void *sim_reach_for_call(struct machine *m, isotile_memory memory, uint64_t address, size_t n_bytes,
                         size_t alignment, isotile_access access);
_Noreturn void sim_refuse_call(struct machine *m, const char *reason);

/* flags.c */

int64_t sim_flag_id(struct machine *m, const struct core *core, const struct tile_op *flag);

/* Gives the one or two flags that an operation names, and returns their number. */
size_t sim_find_flags(struct core *core, const struct tile_op *flag, int64_t id,
                      struct flag_state *found[CHIP_VECTOR_CORES]);
void sim_set_flag(struct machine *m, struct lane *lane, const struct entry *entry);
bool sim_try_wait(struct machine *m, struct lane *lane, const struct entry *entry);
void sim_check_flags_clear(struct machine *m, struct group *group);

/* perform.c: does an instruction's work, and returns its cycles apart from the lane's traffic. */
double sim_perform(struct machine *m, struct lane *lane, const struct entry *entry);

/* windows.c: between a window and a tile of the interpreter, or with NULL only the traffic. */
void sim_move_window(struct machine *m, const struct sim_window *window, void *tile, bool writes);

/* For two windows of one type on one buffer. */
bool sim_is_same_window(const struct machine *m, const struct sim_window *a,
                        const struct sim_window *b);

/* footprint.c */

/* Leaves the same bytes in the longest runs, from the lowest address on. */
void footprint_normalise(struct tile_footprint *f);
size_t footprint_count_runs(const struct tile_footprint *f);

/* From the first byte to the last, for a normalised one. It saturates. */
size_t footprint_span(const struct tile_footprint *f);

typedef void run_fn(void *context, uint64_t address, size_t n_bytes);
void footprint_visit(const struct tile_footprint *f, run_fn *visit, void *context);

/* gm.c */

char *sim_reach(struct tile_run *run, const struct tile_op *op, struct tile_footprint *bytes);
char *sim_locate(struct machine *m, uint64_t address, size_t n_bytes);
void sim_count_block(struct machine *m, struct tile_footprint *bytes);
void sim_close_run(struct machine *m);

/* Adds to the open run, or begins another. */
char *sim_reach_run(struct machine *m, uint64_t address, size_t n_bytes, enum access_kind kind);
void sim_synchronise(struct machine *m, uint64_t address, enum access_kind kind);

/* shadow.c */

struct memory_name {
    const struct core *owner; /* NULL for the tensors in GM */
    enum tile_space space;
};

/* Checks an access of the current instruction against the earlier ones, and notes it. */
void sim_touch(struct machine *m, struct memory_name memory, uint64_t address, size_t n_bytes,
               enum access_kind kind);

/* traffic.c */

/* Adds to the current lane's traffic. */
void traffic_count(struct machine *m, uint64_t address, size_t n_bytes);

/* False if the lane has none left. */
bool traffic_begin(struct machine *m, struct lane *lane);

/* Moves time on to the next event, and gives its lane. NULL if nothing can move. */
struct lane *traffic_next_event(struct machine *m);

/* findings.c */

struct sim_place sim_place_of(struct machine *m, const struct tile_op *op);

/* These write `text`. */
void say_core(struct machine *m, const struct core *core);
void say_place(struct machine *m, const struct tile_op *op);
void say_address(struct machine *m, uint64_t address);
void say_flag(struct machine *m, const struct tile_op *flag, int64_t id);
void say_work(struct machine *m, const struct lane *lane, const struct sim_op *own);

/* Makes a finding of `text`. The operations may be NULL. */
void sim_add_finding(struct machine *m, enum sim_fault fault, const struct tile_op *first,
                     const struct tile_op *second);
_Noreturn void sim_fault(struct machine *m, enum sim_fault fault, const struct tile_op *first,
                         const struct tile_op *second);
void sim_check_buffers(struct machine *m);
void sim_check_deadlock(struct machine *m, struct group *group);
void sim_spend(struct machine *m, const struct core *core, const struct tile_op *op,
               size_t n_steps);

/* describe.c */

void *sim_keep(struct machine *m, size_t n_items, size_t item_bytes);
char *sim_keep_text(struct machine *m, const char *text);
void sim_describe_program(struct machine *m);
void sim_draw_span(struct machine *m, const struct lane *lane, const struct sim_op *own);
void sim_draw_arrow(struct machine *m, const struct lane *lane, struct sim_point from,
                    const struct entry *wait);

static inline struct sim_point sim_point_of(const struct lane *lane, double time) {
    return (struct sim_point){(uint16_t)lane->core->index, (uint16_t)lane->pipe, time};
}
