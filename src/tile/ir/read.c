#include "tile/ir/text.h"

#include "base/ascii.h"
#include "base/json.h"
#include "tile/ir/walk.h"

#include <math.h>

/* Until the program is verified, an operation's location is its place in this text. */
struct origin {
    struct tile_op *op;
    struct tile_location location;
};

struct reader {
    struct scanner *s;
    struct tile_program *program;
    struct tile_map names;
    const char *file; /* of the last location */
    struct origin *origins;
    size_t n_origins, depth;
    struct tile_builder *issuer; /* within an instruction, of the block that has it */
};

/* The position of a word among names, some of which may be NULL, or `n` if it is not there. */
static size_t find_name(struct slice word, const char *const *names, size_t n) {
    size_t i = 0;
    while (i < n && !(names[i] && slice_is(word, names[i])))
        i++;
    return i;
}

static enum tile_element find_element(struct reader *r, struct slice name) {
    enum tile_element element = 0;
    while (element < TILE_ELEMENT_COUNT && !slice_is(name, tile_elements[element].name))
        element++;
    if (element == TILE_ELEMENT_COUNT)
        tile_malformed(r->program, "there is no type `%.*s`", SLICE(name));
    return element;
}

static struct tile_type read_type(struct reader *r) {
    enum tile_element element = find_element(r, scanner_word(r->s));
    int64_t *dims = NULL;
    size_t rank = 0;
    if (scanner_take(r->s, "[")) {
        do
            *TILE_APPEND(r->program, dims, rank) = scanner_integer(r->s);
        while (scanner_take(r->s, ","));
        scanner_expect(r->s, "]");
    }
    return (struct tile_type){element, tile_shape(r->program, rank, dims)};
}

static void **read_name(struct reader *r) {
    scanner_expect(r->s, "%");
    struct slice name = scanner_word(r->s);
    return tile_map_slot(r->program, &r->names, name.data, name.size);
}

/* The results of `op`, or else the arguments of `block`. */
static void read_definitions(struct reader *r, struct tile_op *op, struct tile_block *block) {
    do {
        void **slot = read_name(r);
        scanner_expect(r->s, ":");
        struct tile_type type = read_type(r);
        struct tile_value *value =
            op ? tile_add_result(r->program, op, type) : tile_add_argument(r->program, block, type);
        if (!r->program->has_buffers && scanner_take(r->s, "in ")) {
            value->space = find_name(scanner_word(r->s), tile_space_names, TILE_SPACE_COUNT);
            if (value->space == TILE_SPACE_COUNT)
                tile_malformed(r->program, "there is no such memory");
        }
        value->name = scanner_sees(r->s, "\"") ? scanner_string(r->s) : NULL;
        *slot = value;
    } while (scanner_take(r->s, ","));
}

static bool continues_with(struct reader *r, const char *text) {
    return !scanner_ends_line(r->s) && scanner_sees(r->s, text);
}

static bool continues_with_word(struct reader *r) {
    return !scanner_ends_line(r->s) && ascii_is_letter(scanner_peek(r->s));
}

static double read_number(struct reader *r) {
    struct slice text = scanner_atom(r->s);
    json_t *value = NULL;
    if (slice_is(text, "inf") || slice_is(text, "-inf"))
        return text.data[0] == '-' ? -INFINITY : INFINITY;
    json_parse_wide(text.data, text.size, "", JSON_WIDE_AS_REAL, &value, NULL);
    bool is_number = json_is_number(value);
    double number = json_number_value(value);
    json_decref(value);
    if (!is_number)
        tile_malformed(r->program, "`%.*s` is not a number", SLICE(text));
    return copysign(number, text.data[0] == '-' ? -1 : 1);
}

static struct tile_value *read_literal(struct reader *r, struct tile_builder *b) {
    struct slice word = scanner_word(r->s);
    if (slice_is(word, "true") || slice_is(word, "false"))
        return tile_constant(b, TILE_I1, slice_is(word, "true"));
    enum tile_element element = find_element(r, word);
    if (tile_is_float(element) && !scanner_sees(r->s, "0x"))
        return tile_number(b, element, read_number(r));
    int64_t bits = scanner_integer(r->s);
    if (bits != tile_wrap(element, (uint64_t)bits) &&
        (uint64_t)bits >> tile_elements[element].n_bits)
        tile_malformed(r->program, "this number does not fit its type");
    return tile_constant(b, element, bits);
}

static struct tile_value *read_named(struct reader *r, struct tile_builder *b) {
    if (!scanner_sees(r->s, "%") && continues_with_word(r))
        return read_literal(r, b);
    struct tile_value *value = *read_name(r);
    if (!value || (value->op && !value->op->parent))
        tile_malformed(r->program, "this value is not defined");
    return value;
}

/* An instruction that names one slot twice has one window. */
static struct tile_value *slot_of(struct tile_builder *b, struct tile_value *buffer,
                                  struct tile_value *turn) {
    struct tile_op *op = b->block->last;
    for (int64_t bits; op && (op->opcode == TILE_SLOT || op->opcode == TILE_CONSTANT);
         op = op->previous)
        if (op->opcode == TILE_SLOT && op->operands[0] == buffer &&
            (op->operands[1] == turn ||
             (tile_is_constant(turn, &bits) && tile_equals(op->operands[1], bits))))
            return op->results[0];
    op = tile_new_op(b, TILE_SLOT, 2, TILE_VALUES(buffer, turn));
    tile_add_result(b->program, op, buffer->type);
    return tile_insert(b, op);
}

static struct tile_value *read_use(struct reader *r, struct tile_builder *b) {
    struct tile_value *value = read_named(r, b);
    if (!continues_with(r, "[") || !scanner_take(r->s, "["))
        return value;
    b = r->issuer ? r->issuer : b;
    struct tile_value *turn = read_named(r, b);
    scanner_expect(r->s, "]");
    return slot_of(b, value, turn);
}

static int64_t read_attribute(struct reader *r, const struct tile_op *op) {
    if (!continues_with_word(r))
        return scanner_integer(r->s);
    struct slice word = scanner_word(r->s);
    for (int64_t attribute = 0; attribute < TILE_OPCODE_COUNT; attribute++) {
        const char *name = tile_attribute_name(op->opcode, op->n_attributes, attribute);
        if (name && slice_is(word, name))
            return attribute;
    }
    tile_malformed(r->program, "`%.*s` is no attribute of %s here", SLICE(word),
                   tile_opcodes[op->opcode].name);
}

static size_t read_position(struct reader *r) {
    int64_t position = scanner_integer(r->s);
    if (position < 0 || position > UINT32_MAX)
        tile_malformed(r->program, "this line or column is out of range");
    return (size_t)position;
}

static void read_inputs(struct reader *r, struct tile_builder *b, struct tile_op *op) {
    for (bool has_more = continues_with(r, "%") || continues_with_word(r); has_more;
         has_more = continues_with(r, ",") && scanner_take(r->s, ","))
        tile_add_operand(r->program, op, read_use(r, b));
    if (continues_with(r, "<") && scanner_take(r->s, "<")) {
        do
            tile_add_attribute(r->program, op, read_attribute(r, op));
        while (scanner_take(r->s, ","));
        scanner_expect(r->s, ">");
    } else if (tile_is_block_access(op)) {
        tile_add_attribute(r->program, op, TILE_COPIES);
    }
    op->text = continues_with(r, "\"") ? scanner_string(r->s) : NULL;
    if (continues_with(r, "@") && scanner_take(r->s, "@")) {
        r->file = scanner_sees(r->s, "\"") ? scanner_string(r->s) : r->file;
        struct origin origin = {op, {r->file, read_position(r)}};
        scanner_expect(r->s, ":");
        origin.location.column = read_position(r);
        if (r->file)
            *TILE_APPEND(r->program, r->origins, r->n_origins) = origin;
    }
}

static void read_block(struct reader *r, struct tile_builder b);

static void read_pipe(struct reader *r, struct tile_op *op) {
    struct scanner ahead = *r->s;
    size_t pipe = find_name(scanner_word(&ahead), tile_pipe_names, TILE_PIPE_COUNT);
    if (pipe < TILE_PIPE_COUNT) {
        op->pipe = pipe;
        *r->s = ahead;
    }
}

static void read_outputs(struct reader *r, struct tile_builder *b, struct tile_op *op) {
    struct scanner ahead = *r->s;
    scanner_take(&ahead, "%");
    scanner_word(&ahead);
    if (!op->pipe || scanner_sees(&ahead, ":")) {
        read_definitions(r, op, NULL);
        scanner_expect(r->s, "=");
        return;
    }
    size_t n_targets = 0;
    do {
        struct tile_value *target = read_use(r, b);
        *TILE_APPEND(r->program, op->targets, n_targets) = target;
        tile_add_result(r->program, op, target->type);
    } while (scanner_take(r->s, ","));
    scanner_expect(r->s, "<-");
}

static void read_op(struct reader *r, struct tile_builder *b) {
    struct tile_location place = b->location = r->program->reading;
    struct tile_op *op = tile_new_op(b, 0, 0, NULL);
    if (r->program->has_buffers) {
        op->text_line = place.line;
        read_pipe(r, op);
    }
    if (scanner_sees(r->s, "%"))
        read_outputs(r, b, op);
    struct slice name = scanner_word(r->s);
    if (name.size == 0)
        scanner_fail(r->s, "an operation");
    while (op->opcode < TILE_OPCODE_COUNT && !slice_is(name, tile_opcodes[op->opcode].name))
        op->opcode++;
    if (op->opcode == TILE_OPCODE_COUNT)
        tile_malformed(r->program, "there is no operation `%.*s`", SLICE(name));
    read_inputs(r, b, op);
    struct tile_builder *issuer = r->issuer;
    r->issuer = op->pipe && !issuer ? b : issuer;
    while (op->n_blocks < 2 && (continues_with(r, "(") || continues_with(r, "{")))
        read_block(r, tile_add_block(b, op));
    r->issuer = issuer;
    if (!scanner_ends_line(r->s) && (uint8_t)scanner_peek(r->s) >= 0x80)
        tile_malformed(r->program, "this character is not ASCII; it may be a no-break space");
    if (!op->n_blocks && !scanner_ends_line(r->s) && !scanner_sees(r->s, "}"))
        scanner_fail(r->s, "the end of the line");
    r->program->reading = place;
    tile_insert(b, op);
}

static void read_block(struct reader *r, struct tile_builder b) {
    if (++r->depth > 2 * TILE_MAX_DEPTH) /* the passes add levels */
        tile_malformed(r->program, "blocks are nested too deeply: the most is %d",
                       2 * TILE_MAX_DEPTH);
    if (scanner_take(r->s, "(")) {
        read_definitions(r, NULL, b.block);
        scanner_expect(r->s, ")");
    }
    scanner_expect(r->s, "{");
    while (!scanner_take(r->s, "}"))
        read_op(r, &b);
    if (r->program->has_buffers && (!b.block->last || b.block->last->opcode != TILE_YIELD))
        tile_yield(&b, 0, NULL);
    r->depth--;
}

bool tile_is_own_text(struct scanner *s) {
    return scanner_sees(s, "tile ");
}

void tile_read(struct scanner *s) {
    struct tile_program *program = s->program;
    scanner_expect(s, "tile");
    int64_t version = scanner_integer(s);
    if (version != TILE_TEXT_VERSION)
        tile_fail(program, program->reading, ISOTILE_ERR_UNSUPPORTED,
                  "this is version %lld of the tile IR, and this isotile reads version %d",
                  (long long)version, TILE_TEXT_VERSION);
    tile_read_kernel(s, NULL);
}

void tile_read_kernel(struct scanner *s, void (*verify)(struct tile_program *program)) {
    struct tile_program *program = s->program;
    scanner_expect(s, "kernel");
    struct tile_location place = program->reading;
    struct reader r = {s, program};
    program->name = scanner_string(s);
    program->body = TILE_NEW(program, struct tile_block, 1);
    read_block(&r, (struct tile_builder){program, program->body});
    if (scanner_peek(s))
        scanner_fail(s, "the end of the text");
    program->reading = place;
    tile_verify(program);
    if (verify)
        verify(program);
    for (size_t i = 0; i < r.n_origins; i++)
        r.origins[i].op->location = r.origins[i].location;
}
