/* The calls of compiled Ascend C. Each place in its text becomes an operation when it is first
 * reached, so that queues, flags and findings treat it as they treat a pipe program's. All that is
 * known of an instruction is what its work reaches. */
#include "tile/sim/machine.h"

#include "tile/ir/build.h"

#include <inttypes.h>

enum {
    BYTES_PER_CYCLE = 512, /* of those read and written on the chip, together */
    BYTES_PER_STEP = 32
};

_Static_assert((int)ISOTILE_PIPE_S == PIPE_S && (int)ISOTILE_PIPE_OF_CUBE == CORE_CUBE &&
                   (int)ISOTILE_PIPE_ALL == PIPE_ALL && (int)ISOTILE_MEMORY_GM == TILE_GM &&
                   (int)ISOTILE_MEMORY_UB == TILE_UB,
               "the public numbers are the IR's");

struct known_call {
    struct known_call *next; /* with the same hash */
    isotile_call call;
    bool is_on_cube;
    int64_t attributes[FLAG_IDS];
    struct tile_op op;
    struct sim_op own;
};

void sim_outline(struct tile_program *program, void *context) {
    const isotile_source_kernel *source = context;
    struct sim_program *prepared = program->prepared = TILE_NEW(program, struct sim_program, 1);
    struct tile_block *body = program->body = TILE_NEW(program, struct tile_block, 1);
    program->name = source->name;
    for (size_t i = 0; i < source->n_parameters; i++) {
        const char *name = source->parameter_names[i];
        bool is_pointer = name && *name == '*';
        struct tile_type type = {is_pointer ? TILE_PTR : TILE_I64, program->scalar};
        tile_add_argument(program, body, type)->name = is_pointer ? name + 1 : name;
    }
    tile_yield(&(struct tile_builder){program, body}, 0, NULL);
    for (size_t kind = 0; kind < GROUP_CORES; kind++)
        if (source->cores & (kind ? ISOTILE_VECTOR_CORES : ISOTILE_CUBE_CORES))
            prepared->blocks[kind] = body;
    prepared->is_vector_only = !prepared->blocks[0];
    prepared->has_atomics = true;
    prepared->most_captures = sizeof(struct call_work) / sizeof(int64_t);
}

static uint32_t add_site(struct machine *m, const struct known_call *known) {
    isotile_simulation *record = m->record;
    if (record->n_sites == m->sites_capacity) {
        m->sites_capacity = max_size(64, 2 * record->n_sites);
        record->sites = memcpy(sim_keep(m, m->sites_capacity, sizeof *record->sites), record->sites,
                               record->n_sites * sizeof *record->sites);
    }
    const char *name = sim_keep_text(m, known->call.name);
    record->sites[record->n_sites] =
        (struct sim_site){name, name, sim_place_of(m, &known->op), known->own.pipe,
                          known->op.opcode == TILE_WAIT_FLAG};
    return (uint32_t)record->n_sites++;
}

static bool holds_lane(const struct machine *m, const isotile_call *call) {
    if (call->kind != ISOTILE_CALL_WORK)
        return call->kind == ISOTILE_CALL_BARRIER ||
               (call->kind == ISOTILE_CALL_WAIT && call->pipe == ISOTILE_PIPE_S);
    return call->flags & ISOTILE_CALL_HOLDS_PIPE ||
           (call->pipe == ISOTILE_PIPE_V && m->chip->has_registers);
}

static bool is_other_end(const struct machine *m, bool is_on_cube, const isotile_call *call) {
    if (call->other < ISOTILE_PIPE_OF_CUBE)
        return call->other != call->pipe && core_has_pipe(is_on_cube, call->other);
    return !m->prepared->is_vector_only && call->other < ISOTILE_PIPE_ALL &&
           is_on_cube == (call->other != ISOTILE_PIPE_OF_CUBE);
}

static const char *find_illegality(const struct machine *m, bool is_on_cube,
                                   const isotile_call *call) {
    bool is_full_barrier = call->kind == ISOTILE_CALL_BARRIER && call->pipe == ISOTILE_PIPE_ALL;
    if (call->flags & ISOTILE_CALL_NEEDS_950 && !m->chip->has_registers)
        return "only the 950 has that call";
    if (!is_full_barrier && !core_has_pipe(is_on_cube, call->pipe))
        return "this core lacks that pipe";
    if (call->kind == ISOTILE_CALL_WORK)
        return call->work && call->n_bytes <= ISOTILE_CALL_MOST_BYTES
                   ? NULL
                   : "it has no work that fits a queue";
    return call->kind == ISOTILE_CALL_BARRIER || is_other_end(m, is_on_cube, call)
               ? NULL
               : "a flag joins two pipes of one core, or the cube core and a vector core";
}

static void learn(struct machine *m, struct core *core, struct known_call *known) {
    const isotile_call *call = &known->call;
    bool waits = call->kind == ISOTILE_CALL_WAIT, works = call->kind == ISOTILE_CALL_WORK;
    enum tile_pipe pipe = (enum tile_pipe)call->pipe;
    known->attributes[waits ? FLAG_TO : FLAG_FROM] = pipe;
    known->attributes[waits ? FLAG_FROM : FLAG_TO] = call->other;
    known->attributes[FLAG_ID] = call->id;
    known->op =
        (struct tile_op){works                            ? TILE_COPY
                         : waits                          ? TILE_WAIT_FLAG
                         : call->kind == ISOTILE_CALL_SET ? TILE_SET_FLAG
                                                          : TILE_BARRIER,
                         .attributes = known->attributes, .location = {call->file, call->line},
                         .pipe = works ? pipe : PIPE_NONE};
    const char *illegality = find_illegality(m, known->is_on_cube, call);
    if (illegality) {
        buf_puts(&m->text, call->name);
        say_place(m, &known->op);
        buf_puts(&m->text, " on ");
        say_core(m, core);
        buf_printf(&m->text, ": %s", illegality);
        sim_fault(m, SIM_ILLEGAL_INSTRUCTION, &known->op, NULL);
    }
    known->own = (struct sim_op){&known->op, .pipe = pipe == PIPE_ALL ? PIPE_NONE : pipe,
                                 .holds_lane = holds_lane(m, call)};
    known->own.site = known->own.pipe ? add_site(m, known) : 0;
}

static bool is_same(const isotile_call *a, const isotile_call *b) {
    return a->name == b->name && a->file == b->file && a->line == b->line && a->flags == b->flags &&
           a->kind == b->kind && a->pipe == b->pipe && a->other == b->other && a->id == b->id &&
           a->work == b->work && a->n_bytes == b->n_bytes;
}

const struct sim_op *sim_find_call(struct machine *m, struct core *core, const isotile_call *call) {
    void **slot = table_slot(m, &m->calls, (uintptr_t)call->name + call->line);
    struct known_call *known = *slot;
    while (known && !(is_same(&known->call, call) && known->is_on_cube == !core->kind))
        known = known->next;
    if (!known) {
        known = SIM_NEW(m, struct known_call, 1);
        *known = (struct known_call){*slot, *call, !core->kind};
        *slot = known;
        learn(m, core, known);
    }
    return &known->own;
}

void sim_refuse_call(struct machine *m, const char *reason) {
    say_work(m, m->lane, m->own);
    buf_printf(&m->text, ": %s", reason);
    sim_fault(m, SIM_ILLEGAL_INSTRUCTION, m->own->op, NULL);
}

static void check_inside(struct machine *m, enum tile_space space, uint64_t address,
                         size_t n_bytes) {
    size_t capacity = m->record->capacity_bytes[space];
    if (address <= capacity && n_bytes <= capacity - address)
        return;
    say_work(m, m->lane, m->own);
    buf_printf(&m->text, " needs bytes %" PRIu64 " to %" PRIu64 " of %s, which has %zu on %s%s",
               address, address + n_bytes - 1, tile_space_names[space], capacity, m->chip->name,
               capacity < m->chip->capacity_bytes[space] ? " beside SIMT's cache" : "");
    sim_fault(m, SIM_OVERFLOW, m->own->op, NULL);
}

double sim_perform_call(struct machine *m, const struct call_work *work) {
    enum tile_pipe pipe = m->lane->pipe;
    if (work->flags & ISOTILE_CALL_HAS_THREADS) {
        m->record->capacity_bytes[TILE_UB] = m->chip->simt_ub_bytes;
        check_inside(m, TILE_UB, 0, m->highest_ub_byte);
    }
    m->call_cycles = 0;
    m->is_in_call = true;
    work->run(m->lane->core->runner, work->data);
    m->is_in_call = false;
    sim_close_run(m);
    return m->chip->startup_cycles[pipe] + work->cycles + (pipe == PIPE_M ? 0 : m->call_cycles);
}

static void check_alignment(struct machine *m, enum tile_space space, uint64_t address,
                            size_t alignment) {
    if (alignment <= 1 || address % alignment == 0)
        return;
    say_work(m, m->lane, m->own);
    buf_puts(&m->text, " is given ");
    if (space == TILE_GM)
        say_address(m, address);
    else
        buf_printf(&m->text, "byte %" PRIu64 " of %s", address, tile_space_names[space]);
    buf_printf(&m->text, ", and needs an address that is a multiple of %zu", alignment);
    sim_fault(m, SIM_MISALIGNMENT, m->own->op, NULL);
}

static void *reach_gm(struct machine *m, uint64_t address, size_t n_bytes, enum access_kind kind) {
    size_t n_all = sim_count_blocks(m) * m->request->source->workspace_bytes;
    uint64_t offset = address - (uintptr_t)m->workspace;
    if (offset >= n_all || n_bytes > n_all - offset)
        return sim_reach_run(m, address, n_bytes, kind);
    sim_touch(m, (struct memory_name){m->groups->cores, TILE_GM}, offset, n_bytes, kind);
    if (m->lane->pipe != PIPE_S)
        m->lane->bytes[HITS] += (double)n_bytes;
    return m->workspace + offset;
}

static struct core *owner_of(struct machine *m, isotile_memory memory) {
    struct core *core = m->lane->core, *cube = core->group->cores;
    bool is_far = memory > ISOTILE_MEMORY_UB;
    bool is_reachable =
        memory == ISOTILE_MEMORY_UB
            ? core != cube
            : core == cube || (memory == ISOTILE_MEMORY_L1 && m->lane->pipe == PIPE_MTE3);
    if (!is_reachable || memory < ISOTILE_MEMORY_L1 || memory > ISOTILE_MEMORY_UB_OF_VECTOR1)
        sim_refuse_call(m, "this core cannot reach that memory");
    if (is_far)
        return cube + 1 + (memory - ISOTILE_MEMORY_UB_OF_VECTOR0);
    return memory == ISOTILE_MEMORY_UB ? core : cube;
}

void *sim_reach_for_call(struct machine *m, isotile_memory memory, uint64_t address, size_t n_bytes,
                         size_t alignment, isotile_access access) {
    enum tile_space space = memory > ISOTILE_MEMORY_UB ? TILE_UB : (enum tile_space)memory;
    enum access_kind kind = access < ISOTILE_ACCESS_WRITE    ? READS
                            : access == ISOTILE_ACCESS_WRITE ? WRITES
                                                             : UPDATES_ATOMICALLY;
    struct core *owner = space == TILE_GM ? NULL : owner_of(m, memory);
    check_alignment(m, space, address, alignment);
    if (access == ISOTILE_ACCESS_ATOMIC)
        sim_synchronise(m, address, kind);
    if (!owner) {
        void *bytes = reach_gm(m, address, n_bytes, kind);
        sim_spend(m, m->lane->core, m->own->op, 1 + n_bytes / BYTES_PER_STEP);
        return bytes;
    }
    check_inside(m, space, address, access == ISOTILE_ACCESS_LOOK ? 1 : n_bytes);
    sim_spend(m, m->lane->core, m->own->op, 1 + n_bytes / BYTES_PER_STEP);
    if (!owner->memories[space]) { /* what nothing has written is NaN, in any type */
        size_t n_all = m->chip->capacity_bytes[space] + CHIP_REGISTER_BYTES;
        owner->memories[space] = memset(SIM_NEW(m, char, n_all), -1, n_all);
    }
    if (access != ISOTILE_ACCESS_LOOK) {
        m->reads_padding = access == ISOTILE_ACCESS_READ_PADDED;
        sim_touch(m, (struct memory_name){owner, space}, address, n_bytes, kind);
        m->reads_padding = false;
        m->call_cycles += (double)n_bytes / BYTES_PER_CYCLE;
        if (space == TILE_UB)
            m->highest_ub_byte = max_size(m->highest_ub_byte, address + n_bytes);
    }
    return owner->memories[space] + address;
}
