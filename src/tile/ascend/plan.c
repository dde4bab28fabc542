/* plan: gives each buffer its address. Buffers that share bytes must be ordered by flags, which
 * costs overlap, so each memory gets the least reuse with which it fits. Before any two buffers may
 * share, the largest lose slots. If that is not enough, the search compiles again with smaller
 * tiles. */
#include "tile/ascend/liveness.h"
#include "tile/ascend/usage.h"

#include "tile/ir/text.h"

#include <stdio.h>
#include <stdlib.h>

enum reuse {
    REUSE_NONE,
    REUSE_IN_A_PIPE, /* also in place */
    REUSE_ACROSS_LOOPS,
    REUSE_ANY
};

struct range {
    struct tile_op *buffer;
    size_t n_bytes, address;
};

struct planner {
    struct tile_program *program;
    struct liveness l;
    struct usage *usage;
    enum tile_space space;
    size_t capacity;
    struct range *ranges, *taken; /* of that memory's buffers; scratch */
    size_t n_ranges;
};

static struct tile_op *loop_around(const struct tile_block *block) {
    struct tile_op *op = block->owner;
    while (op && op->opcode == TILE_IF)
        op = op->parent->owner;
    return op;
}

static bool are_in_separate_loops(const struct usage *a, const struct usage *b) {
    struct tile_op *x = loop_around(a->home), *y = loop_around(b->home);
    return x && y && x != y && !tile_enclosing(x, y->blocks[0]) && !tile_enclosing(y, x->blocks[0]);
}

/* Stages run on different iterations at once, so the program's order says nothing about them. */
static bool are_in_separate_stages(const struct usage *a, const struct usage *b) {
    for (size_t shift = 0; shift < 64; shift += MOST_STAGES) {
        uint8_t x = (uint8_t)(a->stages >> shift), y = (uint8_t)(b->stages >> shift);
        if (x && y && !has_one_bit(x | y))
            return true;
    }
    return false;
}

static bool may_share(const struct planner *p, size_t a, size_t b, enum reuse reuse) {
    const struct usage *x = &p->usage[a], *y = &p->usage[b];
    return reuse > REUSE_NONE && !are_related(&p->l, p->l.clashes, a, b) &&
           !are_in_separate_stages(x, y) &&
           (reuse == REUSE_ANY || has_one_bit(x->pipes | y->pipes) ||
            (reuse == REUSE_ACROSS_LOOPS && are_in_separate_loops(x, y)));
}

static int by_size(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    return a->n_bytes != b->n_bytes ? (a->n_bytes < b->n_bytes ? 1 : -1)
                                    : (a->buffer->id > b->buffer->id ? 1 : -1);
}

static int by_address(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    return a->address != b->address ? (a->address > b->address ? 1 : -1) : by_size(a, b);
}

/* The lowest address at which range `index` suits the earlier ones. Where one of two is computed
 * from the other in place, they may lie exactly on each other. */
static size_t first_fit(struct planner *p, size_t index, enum reuse reuse) {
    const struct range *own = &p->ranges[index];
    size_t n_taken = 0, address = 0, a = own->buffer->id;
    for (size_t i = 0; i < index; i++) {
        size_t b = p->ranges[i].buffer->id;
        if (!may_share(p, a, b, reuse) || are_related(&p->l, p->l.follows, a, b))
            p->taken[n_taken++] = p->ranges[i];
    }
    qsort(p->taken, n_taken, sizeof *p->taken, by_address);
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (const struct range *other = p->taken; other < p->taken + n_taken; other++) {
            if (other->address >= address + own->n_bytes ||
                address >= other->address + other->n_bytes)
                continue;
            bool may_coincide = address <= other->address &&
                                may_share(p, a, other->buffer->id, reuse) &&
                                buffer_slot_bytes(own->buffer) == buffer_slot_bytes(other->buffer);
            size_t next = may_coincide ? other->address : other->address + other->n_bytes;
            has_moved |= next != address;
            address = next;
        }
    }
    return address;
}

static bool fits(struct planner *p, enum reuse reuse) {
    for (size_t i = 0; i < p->n_ranges; i++)
        p->ranges[i].n_bytes = buffer_bytes(p->ranges[i].buffer);
    qsort(p->ranges, p->n_ranges, sizeof *p->ranges, by_size);
    for (size_t i = 0, end = 0; i < p->n_ranges; i++) {
        struct range *range = &p->ranges[i];
        range->address = reuse == REUSE_NONE ? end : first_fit(p, i, reuse);
        range->buffer->attributes[BUFFER_ADDRESS] = (int64_t)range->address;
        if ((end = range->address + range->n_bytes) > p->capacity)
            return false;
    }
    return true;
}

/* Takes a slot from the largest buffer that can spare one. In a long kernel, from several. */
static bool drop_slots(struct planner *p) {
    size_t n_dropped = 0;
    for (size_t i = 0; i < p->n_ranges && n_dropped <= p->n_ranges / 32; i++) {
        int64_t *n_slots = &p->ranges[i].buffer->attributes[BUFFER_SLOTS];
        bool can_spare = (size_t)*n_slots > p->usage[p->ranges[i].buffer->id].least_slots;
        *n_slots -= can_spare;
        n_dropped += can_spare;
    }
    return n_dropped > 0;
}

static bool is_at_peak(const struct planner *p, const struct range *range) {
    return set_has(p->l.peaks[p->space], range->buffer->id);
}

/* How many of the first `n` ranges are at the peak with this one's line, type and size. */
static size_t count_alike(const struct planner *p, const struct range *own, size_t n) {
    struct tile_location at = own->buffer->location;
    size_t count = 0;
    for (const struct range *other = p->ranges; other < p->ranges + n; other++) {
        struct tile_location others = other->buffer->location;
        count +=
            is_at_peak(p, other) && other->n_bytes == own->n_bytes && others.line == at.line &&
            (at.file && others.file ? strcmp(at.file, others.file) == 0 : at.file == others.file) &&
            tile_same_type(other->buffer->results[0]->type, own->buffer->results[0]->type);
    }
    return count;
}

static void describe(struct buf *text, const struct tile_op *buffer, size_t count) {
    const char *file = buffer->location.file, *slash = file ? strrchr(file, '/') : NULL;
    buf_puts(text, text->size ? "; " : "");
    if (count > 1)
        buf_printf(text, "%zu x ", count);
    tile_print_type(text, buffer->results[0]->type);
    buf_printf(text, " of %zu bytes at %s:%zu", buffer_bytes(buffer),
               slash  ? slash + 1
               : file ? file
                      : "?",
               buffer->location.line);
}

_Noreturn static void overflow(struct planner *p) {
    enum {
        LONGEST_LIST = 640 /* bytes, after which no entry begins */
    };
    struct ascend_plan *plan = p->program->plan;
    struct buf list = {0};
    size_t n_live = 0, n_listed = 0, n_bytes = 0;
    plan->overflowed = p->space;
    for (size_t i = 0; i < p->n_ranges; i++) {
        const struct range *range = &p->ranges[i];
        struct tile_type type = range->buffer->results[0]->type;
        bool counts_elements = p->space == TILE_UB || p->space == TILE_L0C;
        plan->largest =
            max_size(plan->largest, counts_elements ? type.shape->count : tile_bytes(type));
        if (!is_at_peak(p, range))
            continue;
        n_bytes += range->n_bytes;
        n_live++;
        if (list.size > LONGEST_LIST || count_alike(p, range, i))
            continue;
        size_t count = count_alike(p, range, p->n_ranges);
        describe(&list, range->buffer, count);
        n_listed += count;
    }
    if (n_live > n_listed)
        buf_printf(&list, " and %zu more", n_live - n_listed);
    char listed[sizeof p->program->error.message];
    snprintf(listed, sizeof listed, "%s", list.failed || !list.size ? "" : list.data);
    buf_free(&list);
    tile_fail(p->program, (struct tile_location){0}, ISOTILE_ERR_RESOURCES,
              "%s does not fit the %zu bytes of %s on %s, even in smaller tiles; keep fewer tiles "
              "alive at once. These %zu take %zu bytes together: %s",
              p->program->name, p->capacity, tile_space_names[p->space], p->program->chip->name,
              n_live, n_bytes, listed);
}

static void plan_space(struct planner *p) {
    if (fits(p, REUSE_NONE))
        return;
    do {
        if (fits(p, REUSE_ACROSS_LOOPS)) {
            if (!fits(p, REUSE_IN_A_PIPE))
                fits(p, REUSE_ACROSS_LOOPS);
            return;
        }
    } while (drop_slots(p));
    if (!fits(p, REUSE_ANY))
        overflow(p);
}

static void find_threads(struct tile_op *op, void *has_threads) {
    *(bool *)has_threads |=
        op->opcode == TILE_GROUP && op->n_attributes && op->attributes[GROUP_MODE] == TILE_SIMT;
}

/* A buffer's note is its slot. */
static void use_slots(struct tile_builder *b UNUSED, struct tile_op *op, void *context UNUSED) {
    for (size_t i = 0; op->opcode != TILE_SLOT && i < op->n_operands; i++)
        op->operands[i] = op->operands[i]->note ? op->operands[i]->note : op->operands[i];
    for (size_t i = 0; op->targets && i < op->n_results; i++)
        op->targets[i] = op->targets[i]->note ? op->targets[i]->note : op->targets[i];
    if (op->opcode == TILE_UNDEFINED)
        tile_remove(op);
}

static void make_slots(struct tile_program *program, struct buffer_list buffers,
                       const struct usage *usage) {
    program->plan->homes = TILE_NEW(program, struct tile_block *, buffers.count);
    for (size_t i = 0; i < buffers.count; i++) {
        struct tile_value *buffer = buffers.declarations[i]->results[0];
        program->plan->homes[i] = usage[i].home;
        if (buffer->op->attributes[BUFFER_SLOTS] == 1)
            continue;
        struct tile_value *turn = turn_of(program, usage[i].home);
        struct tile_builder b = builder_after(program, turn);
        struct tile_op *slot = tile_new_op(&b, TILE_SLOT, 2, TILE_VALUES(buffer, turn));
        tile_add_result(program, slot, buffer->type);
        buffer->note = tile_insert(&b, slot);
    }
    tile_rewrite(program, program->body, use_slots, NULL);
}

void ascend_plan_memory(struct tile_program *program) {
    struct buffer_list buffers = list_buffers(program);
    struct planner p = {program, find_liveness(program, false), find_usage(program)};
    bool has_threads = false;
    tile_visit_block(program->body, find_threads, &has_threads);
    p.ranges = TILE_NEW(program, struct range, buffers.count);
    p.taken = TILE_NEW(program, struct range, buffers.count);
    /* The cube's memories first, since smaller dots change what the vector cores hold. */
    for (p.space = TILE_L1; p.space <= TILE_SPACE_COUNT; p.space++) {
        struct planner one = p;
        one.space = p.space == TILE_SPACE_COUNT ? TILE_GM : p.space;
        one.capacity = one.space == TILE_UB && has_threads
                           ? program->chip->simt_ub_bytes
                           : program->chip->capacity_bytes[one.space];
        for (size_t i = 0; i < buffers.count; i++) {
            int64_t *n_slots = &buffers.declarations[i]->attributes[BUFFER_SLOTS];
            if (buffer_space(buffers.declarations[i]) != one.space)
                continue;
            *n_slots = (int64_t)max_size((size_t)*n_slots, p.usage[i].least_slots);
            one.ranges[one.n_ranges++].buffer = buffers.declarations[i];
        }
        plan_space(&one);
    }
    make_slots(program, buffers, p.usage);
}
