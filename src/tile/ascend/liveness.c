#include "tile/ascend/liveness.h"

struct walker {
    struct tile_program *program;
    struct liveness *l;
    struct buffer_list buffers;
    size_t *slot_bytes, peak_bytes[TILE_SPACE_COUNT];
    bool spares_copies;
};

bool is_plain_copy(const struct tile_op *op) {
    return op->opcode == TILE_COPY && op->targets && tile_defined_by(op->targets[0], TILE_BUFFER) &&
           tile_defined_by(op->operands[0], TILE_BUFFER) &&
           pipe_space_of(op->targets[0]) == pipe_space_of(op->operands[0]);
}

static bool works_in_place(const struct tile_op *op) {
    const struct tile_op *last = op->opcode == TILE_GROUP ? op->blocks[0]->last->previous : op;
    return op->pipe == PIPE_V && (tile_is_elementwise(last) || op->opcode == TILE_COPY);
}

static void note_peak(struct walker *w, const uint64_t *live, const struct touches *touches) {
    size_t n_bytes[TILE_SPACE_COUNT] = {0}, n_words = w->l->n_words;
    uint64_t *all = memcpy(w->l->peaks[TILE_UNPLACED], live, n_words * sizeof *live);
    for (size_t i = 0; i < touches->count; i++)
        set_add(all, touches->items[i].buffer->id);
    for (size_t word = 0; word < n_words; word++) {
        for (uint64_t rest = all[word]; rest; rest &= rest - 1) {
            size_t i = word * 64 + (size_t)__builtin_ctzll(rest);
            n_bytes[buffer_space(w->buffers.declarations[i])] += w->slot_bytes[i];
        }
    }
    for (size_t space = TILE_GM; space < TILE_SPACE_COUNT; space++) {
        if (n_bytes[space] > w->peak_bytes[space])
            memcpy(w->l->peaks[space], all, n_words * sizeof *all);
        w->peak_bytes[space] = max_size(w->peak_bytes[space], n_bytes[space]);
    }
}

static void record(struct walker *w, const struct tile_op *op, const struct touches *touches,
                   const uint64_t *live) {
    size_t n_words = w->l->n_words;
    bool is_spared = w->spares_copies && is_plain_copy(op);
    note_peak(w, live, touches);
    for (size_t t = 0; t < touches->count; t++) {
        size_t row = touches->items[t].buffer->id * n_words, source = touches->items[0].buffer->id;
        for (size_t word = 0; touches->items[t].is_write && word < n_words; word++)
            w->l->clashes[row + word] |=
                live[word] & ~((uint64_t)(is_spared && word == source / 64) << source % 64);
        for (size_t o = 0; touches->items[t].is_write && !is_spared && o < touches->count; o++) {
            const struct touch *other = &touches->items[o];
            bool follows = !other->is_write && other->is_whole && touches->items[t].is_whole &&
                           works_in_place(op);
            set_add((follows ? w->l->follows : w->l->clashes) + row, other->buffer->id);
        }
    }
}

static uint64_t *copy_of(struct walker *w, const uint64_t *set) {
    return memcpy(TILE_NEW(w->program, uint64_t, w->l->n_words), set, w->l->n_words * sizeof *set);
}

static void unite(struct walker *w, uint64_t *set, const uint64_t *other) {
    for (size_t word = 0; word < w->l->n_words; word++)
        set[word] |= other[word];
}

static void walk_block(struct walker *w, struct tile_block *block, uint64_t *live, bool records);

/* One walk finds what a loop needs at its start, and so at its end. */
static void walk_control(struct walker *w, struct tile_op *op, uint64_t *live, bool records) {
    uint64_t *inner = copy_of(w, live);
    walk_block(w, op->blocks[0], inner, records && op->opcode == TILE_IF);
    if (op->opcode == TILE_IF)
        walk_block(w, op->blocks[1], live, records);
    unite(w, live, inner);
    if (op->opcode != TILE_IF && records)
        walk_block(w, op->blocks[0], copy_of(w, live), true);
}

/* Turns what is live after the block into what is live before it. */
static void walk_block(struct walker *w, struct tile_block *block, uint64_t *live, bool records) {
    for (struct tile_op *op = block->last; op; op = op->previous) {
        struct touches touches = touches_of(w->program, op);
        if (is_control(op))
            walk_control(w, op, live, records);
        if (records && touches.count)
            record(w, op, &touches, live);
        for (size_t t = touches.count; t-- > 0;) {
            size_t i = touches.items[t].buffer->id;
            if (touches.items[t].is_write && touches.items[t].is_whole)
                live[i / 64] &= ~((uint64_t)1 << i % 64);
            else
                set_add(live, i);
        }
    }
}

struct liveness find_liveness(struct tile_program *program, bool spares_copies) {
    struct liveness l = {0};
    struct walker w = {program, &l, list_buffers(program), .spares_copies = spares_copies};
    l.n_buffers = w.buffers.count;
    l.n_words = div_up(l.n_buffers, 64);
    l.clashes = TILE_NEW(program, uint64_t, l.n_buffers * l.n_words);
    l.follows = TILE_NEW(program, uint64_t, l.n_buffers * l.n_words);
    for (size_t space = 0; space < TILE_SPACE_COUNT; space++)
        l.peaks[space] = TILE_NEW(program, uint64_t, l.n_words);
    w.slot_bytes = TILE_NEW(program, size_t, l.n_buffers);
    for (size_t i = 0; i < l.n_buffers; i++)
        w.slot_bytes[i] = buffer_slot_bytes(w.buffers.declarations[i]);
    walk_block(&w, program->body, TILE_NEW(program, uint64_t, l.n_words), true);
    return l;
}
