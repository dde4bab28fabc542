/* Where tiles are. Buffers keep their addresses, unless the chip pads a matrix further than a pipe
 * program does: then all addresses of that memory are spread by one factor. What the emitter needs
 * for itself comes after the buffers. */
#include "tile/ascend_c/emitter.h"

#include "tile/ir/view.h"

#include <inttypes.h>

enum {
    LARGEST_ALIGNMENT = 1 << 20,
    DEEPEST_LOOK = 6
};

static const char *const qualifiers[TILE_SPACE_COUNT] = {
    [TILE_GM] = "__gm__",  [TILE_L1] = "__cbuf__", [TILE_L0A] = "__ca__",
    [TILE_L0B] = "__cb__", [TILE_L0C] = "__cc__",  [TILE_UB] = "__ubuf__"};

/* In elements. */
static size_t strip_width(const struct tile_op *buffer) {
    return buffer_space(buffer) == TILE_L0C
               ? FRACTAL_ROWS
               : FRACTAL_ROW_BYTES / stored_element_bytes(buffer->results[0]->type.element);
}

/* L0B holds the transpose. L1 has whole squares, since MTE1 transposes no less. */
static size_t extent_on_chip(const struct tile_op *buffer, size_t axis) {
    enum tile_space space = buffer_space(buffer);
    size_t square = max_size(FRACTAL_ROWS, strip_width(buffer));
    return round_up((size_t)buffer->results[0]->type.shape->dims[axis ^ (space == TILE_L0B)],
                    axis || space == TILE_L1 ? square : FRACTAL_ROWS);
}

static size_t slot_on_chip(const struct tile_op *buffer) {
    if (!space_is_fractal(buffer_space(buffer)))
        return buffer_slot_bytes(buffer);
    return extent_on_chip(buffer, 0) * extent_on_chip(buffer, 1) *
           stored_element_bytes(buffer->results[0]->type.element);
}

static size_t address_of(const struct emitter *e, const struct tile_op *buffer) {
    return (size_t)buffer->attributes[BUFFER_ADDRESS] * e->spreads[buffer_space(buffer)];
}

void asc_plan_memory(struct emitter *e) {
    TILE_EACH_OP (op, e->program->body) {
        size_t *spread = op->opcode == TILE_BUFFER ? &e->spreads[buffer_space(op)] : NULL;
        if (spread)
            *spread = max_size(*spread, div_up(slot_on_chip(op), buffer_slot_bytes(op)));
    }
    TILE_EACH_OP (op, e->program->body) {
        if (op->opcode != TILE_BUFFER)
            continue;
        enum tile_space space = buffer_space(op);
        size_t capacity = e->program->chip->capacity_bytes[space];
        size_t end = address_of(e, op) + slot_on_chip(op) * (size_t)op->attributes[BUFFER_SLOTS];
        e->op = op;
        if ((size_t)op->attributes[BUFFER_ADDRESS] % space_alignment(space))
            asc_refuse(e, op, "its address is no multiple of %zu", space_alignment(space));
        if (end > capacity)
            asc_refuse(asc_try(e, USE_ONE_SLOT), op, "%sit ends at byte %zu, and %s has %zu",
                       e->spreads[space] > 1 ? "with the chip's padding of narrow matrices " : "",
                       end, tile_space_names[space], capacity);
        e->used_bytes[space] = max_size(e->used_bytes[space], end);
    }
    e->ub_bytes = e->used_bytes[TILE_UB];
}

static const char *name_of(struct emitter *e, const struct tile_op *buffer) {
    return asc_text(e, "%s_%zu", tile_space_names[buffer_space(buffer)], buffer->results[0]->id);
}

static const char *pointer_at(struct emitter *e, enum tile_space space, struct tile_type type,
                              size_t n_slots, const char *address) {
    const char *name = asc_stored_type(e, type.element);
    size_t size = stored_element_bytes(type.element);
    if (space == TILE_UB && !e->is_950)
        return asc_text(e, "ub.GetWithOffset<%s>(%zu, %s)", name,
                        slot_bytes(type, space) / size * n_slots, address);
    return asc_text(e, strchr(address, ' ') ? "(%s %s *)(%s)" : "(%s %s *)%s", qualifiers[space],
                    name, address);
}

void asc_declare_buffers(struct emitter *e) {
    TILE_EACH_OP (op, e->program->body) {
        if (op->opcode != TILE_BUFFER)
            continue;
        struct tile_type type = op->results[0]->type;
        size_t n_slots = (size_t)op->attributes[BUFFER_SLOTS];
        const char *address = asc_text(e, "%zu", address_of(e, op)), *dims = "";
        e->op = op;
        for (size_t i = 0; i < type.shape->rank; i++)
            dims = asc_text(e, "%s%s%" PRId64, dims, i ? " x " : "", type.shape->dims[i]);
        asc_line(e, "const auto %s = %s; // %s%s", name_of(e, op),
                 pointer_at(e, buffer_space(op), type, n_slots,
                            buffer_space(op) == TILE_GM ? asc_sum(e, "own_workspace", address)
                                                        : address),
                 dims, n_slots > 1 ? asc_text(e, " in %zu slots", n_slots) : "");
    }
}

static size_t lowest_bit(int64_t number) {
    return (size_t)1 << __builtin_ctzll((uint64_t)number | LARGEST_ALIGNMENT);
}

/* A power of two that divides the integer. */
static size_t known_factor(const struct tile_value *value, int depth) {
    const struct tile_op *op = value->op;
    if (!op || op->pipe || depth == DEEPEST_LOOK)
        return 1;
    switch (op->opcode) {
    case TILE_CONSTANT:
        return lowest_bit(op->attributes[0]);
    case TILE_CONVERT:
    case TILE_UCONVERT:
        return tile_is_integer(op->operands[0]->type.element)
                   ? known_factor(op->operands[0], depth + 1)
                   : 1;
    case TILE_MUL:
        return min_size(LARGEST_ALIGNMENT, known_factor(op->operands[0], depth + 1) *
                                               known_factor(op->operands[1], depth + 1));
    case TILE_ADD:
    case TILE_SUB:
    case TILE_MIN:
    case TILE_MAX:
    case TILE_SELECT:
        return min_size(known_factor(op->operands[op->n_operands - 2], depth + 1),
                        known_factor(op->operands[op->n_operands - 1], depth + 1));
    default:
        return 1;
    }
}

static size_t start_factor(const struct tile_op *view) {
    size_t factor = lowest_bit(view ? view->attributes[0] : 0);
    return view && view->n_operands > 1 ? min_size(factor, known_factor(view->operands[1], 0))
                                        : factor;
}

static const char *view_start(struct emitter *e, const struct tile_op *view) {
    const char *offset = asc_text(e, "%" PRId64, view ? view->attributes[0] : 0);
    return view && view->n_operands > 1 ? asc_sum(e, offset, asc_wide(e, view->operands[1]))
                                        : offset;
}

static const char *slot_start(struct emitter *e, const struct tile_value *window) {
    const struct tile_op *buffer = pipe_window_part(window, TILE_BUFFER);
    const struct tile_op *slot = pipe_window_part(window, TILE_SLOT);
    if (!slot)
        return "0";
    return asc_scaled(e, asc_turn(e, slot->operands[1], buffer->attributes[BUFFER_SLOTS]),
                      (int64_t)(slot_on_chip(buffer) / stored_element_bytes(window->type.element)));
}

const char *asc_tensor_of(struct emitter *e, const char *first, const char **index) {
    const char *bracket = strchr(first, '[');
    if (!bracket)
        return first;
    *index = asc_sum(e, tile_copy_text(e->program, bracket + 1, strlen(bracket) - 2), *index);
    return tile_copy_text(e->program, first, (size_t)(bracket - first));
}

const char *asc_offset(struct emitter *e, enum tile_space space, const char *first,
                       const char *n_elements) {
    if (space != TILE_UB || e->is_950 || strcmp(n_elements, "0") == 0)
        return asc_sum(e, first, n_elements);
    const char *tensor = asc_tensor_of(e, first, &n_elements);
    return asc_text(e, "%s[%s]", tensor, n_elements);
}

static struct place dense_place(const char *first, const char *name, enum tile_space space,
                                struct tile_type type) {
    struct place place = {first, name, space, type, .alignment = UB_BLOCK, .is_whole = true};
    memcpy(place.strides, type.shape->strides, sizeof place.strides);
    return place;
}

struct place asc_place(struct emitter *e, const struct tile_value *window) {
    const struct tile_op *buffer = pipe_window_part(window, TILE_BUFFER);
    const struct tile_op *view = pipe_window_part(window, TILE_VIEW);
    const struct tile_shape *shape = window->type.shape;
    const char *start = asc_sum(e, slot_start(e, window), view_start(e, view));
    struct place place =
        dense_place(asc_offset(e, buffer_space(buffer), name_of(e, buffer), start),
                    asc_text(e, "tile%zu", window->id), buffer_space(buffer), window->type);
    place.buffer = buffer;
    place.view = view;
    place.alignment =
        min_size(UB_BLOCK, start_factor(view) * stored_element_bytes(window->type.element));
    place.is_whole = shape->count == buffer->results[0]->type.shape->count;
    for (size_t i = 0; view && i < shape->rank; i++) {
        place.strides[i] = shape->dims[i] > 1 ? view->attributes[1 + i] : 0;
        place.is_whole &= place.strides[i] == shape->strides[i];
    }
    return place;
}

static bool runs_along(const struct place *place, size_t axis, int64_t stride) {
    return place->type.shape->dims[axis] == 1 || place->strides[axis] == stride;
}

struct matrix asc_matrix(struct emitter *e, const struct tile_value *window) {
    const struct place place = asc_place(e, window);
    const int64_t *dims = place.type.shape->dims, *all = place.buffer->results[0]->type.shape->dims;
    bool is_matrix = place.type.shape->rank == 2;
    bool is_upright =
        is_matrix && runs_along(&place, 0, all[1]) && runs_along(&place, 1, 1) && dims[1] <= all[1];
    bool is_transposed = is_matrix && !is_upright && runs_along(&place, 0, 1) &&
                         runs_along(&place, 1, all[1]) && dims[0] <= all[1];
    size_t width = strip_width(place.buffer), pitch = extent_on_chip(place.buffer, 0);
    size_t size = stored_element_bytes(place.type.element);
    if (!is_upright && !is_transposed)
        asc_refuse(e, NULL, "its view of %s is no block of a matrix",
                   tile_space_names[place.space]);
    if (start_factor(place.view) < min_size(width, (size_t)all[1]))
        asc_refuse(asc_try(e, LEAVE_OUT_SPLIT), NULL,
                   "its view of %s may begin within a strip of %zu columns",
                   tile_space_names[place.space], width);
    if (size > sizeof(float) || place.type.element == TILE_I1)
        asc_refuse(e, NULL, "no call moves %s to or from %s",
                   tile_elements[place.type.element].name, tile_space_names[place.space]);
    const char *start = view_start(e, place.view);
    if (strcmp(start, "0") != 0)
        start = asc_text(e, "in_strips<%" PRId64 ", %zu, %zu>(%s)", all[1], width, pitch, start);
    return (struct matrix){
        asc_sum(e, name_of(e, place.buffer), asc_sum(e, slot_start(e, window), start)),
        asc_stored_type(e, place.type.element),
        (size_t)dims[is_transposed],
        (size_t)dims[!is_transposed],
        pitch,
        size,
        is_transposed,
        place.is_whole};
}

static bool reserve(struct emitter *e, size_t n_bytes) {
    const struct chip *chip = e->program->chip;
    size_t end = e->used_bytes[TILE_UB] + n_bytes;
    if (end > chip->capacity_bytes[TILE_UB])
        return false;
    e->ub_bytes = max_size(e->ub_bytes, end);
    return true;
}

static struct place spare_place(struct emitter *e, struct tile_type type, size_t offset) {
    const char *address = asc_text(e, "%zu", e->used_bytes[TILE_UB] + offset);
    return dense_place(pointer_at(e, TILE_UB, type, 1, address), asc_text(e, "spare%zu", offset),
                       TILE_UB, type);
}

bool asc_take_spare(struct emitter *e, struct tile_type type, size_t *offset, struct place *place) {
    *place = spare_place(e, type, CELL_BYTES + *offset);
    *offset += slot_bytes(type, TILE_UB);
    return reserve(e, CELL_BYTES + *offset);
}

struct place asc_cell(struct emitter *e, enum tile_element element) {
    int64_t count = (int64_t)(CELL_BYTES / stored_element_bytes(element));
    if (!reserve(e, CELL_BYTES))
        asc_refuse(asc_try(e, USE_ONE_SLOT), NULL, "it needs %d bytes of UB beside the buffers",
                   CELL_BYTES);
    return spare_place(e, (struct tile_type){element, tile_shape(e->program, 1, &count)}, 0);
}

struct place asc_stage(struct emitter *e, struct tile_type type, bool is_outward) {
    const char *name = is_outward ? "outward_stage" : "inward_stage";
    e->stage_bytes = max_size(e->stage_bytes, slot_bytes(type, TILE_GM));
    return dense_place(pointer_at(e, TILE_GM, type, 1, name), name, TILE_GM, type);
}

bool asc_overlap(const struct place *a, const struct place *b) {
    if (!a->buffer || !b->buffer || a->space != b->space)
        return false;
    size_t x = (size_t)a->buffer->attributes[BUFFER_ADDRESS];
    size_t y = (size_t)b->buffer->attributes[BUFFER_ADDRESS];
    return x < y + buffer_bytes(b->buffer) && y < x + buffer_bytes(a->buffer);
}

static bool have_one_start(const struct tile_op *a, const struct tile_op *b) {
    return (a ? a->attributes[0] : 0) == (b ? b->attributes[0] : 0) &&
           (a && a->n_operands > 1 ? a->operands[1] : NULL) ==
               (b && b->n_operands > 1 ? b->operands[1] : NULL);
}

static bool is_dense(const struct place *place) {
    return memcmp(place->strides, place->type.shape->strides, sizeof place->strides) == 0;
}

bool asc_is_in_step(const struct place *a, const struct place *b) {
    int64_t distance =
        a->buffer->attributes[BUFFER_ADDRESS] - b->buffer->attributes[BUFFER_ADDRESS];
    size_t slot = buffer_slot_bytes(a->buffer);
    bool is_same_layout =
        a->type.shape == b->type.shape
            ? memcmp(a->strides, b->strides, sizeof a->strides) == 0
            : is_dense(a) && is_dense(b) && a->type.shape->count == b->type.shape->count;
    return is_same_layout && have_one_start(a->view, b->view) &&
           slot == buffer_slot_bytes(b->buffer) && distance % (int64_t)slot == 0 &&
           stored_element_bytes(a->type.element) == stored_element_bytes(b->type.element);
}
