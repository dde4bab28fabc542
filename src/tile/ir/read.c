#include "tile/ir/text.h"

#include "tile/ir/walk.h"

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
};

static struct tile_type read_type(struct reader *r) {
    struct slice name = scanner_word(r->s);
    enum tile_element element = 0;
    while (element < TILE_ELEMENT_COUNT && !slice_is(name, tile_elements[element].name))
        element++;
    if (element == TILE_ELEMENT_COUNT)
        tile_malformed(r->program, "there is no type `%.*s`", SLICE(name));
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
        value->name = scanner_sees(r->s, "\"") ? scanner_string(r->s) : NULL;
        *slot = value;
    } while (scanner_take(r->s, ","));
}

static bool continues_with(struct reader *r, const char *text) {
    return !scanner_ends_line(r->s) && scanner_sees(r->s, text);
}

static void read_inputs(struct reader *r, struct tile_op *op) {
    for (bool has_more = continues_with(r, "%"); has_more;
         has_more = continues_with(r, ",") && scanner_take(r->s, ",")) {
        struct tile_value *value = *read_name(r);
        if (!value || value->op == op)
            tile_malformed(r->program, "this value is not defined");
        tile_add_operand(r->program, op, value);
    }
    if (continues_with(r, "<") && scanner_take(r->s, "<")) {
        do
            tile_add_attribute(r->program, op, scanner_integer(r->s));
        while (scanner_take(r->s, ","));
        scanner_expect(r->s, ">");
    }
    op->text = continues_with(r, "\"") ? scanner_string(r->s) : NULL;
    if (continues_with(r, "@") && scanner_take(r->s, "@")) {
        r->file = scanner_sees(r->s, "\"") ? scanner_string(r->s) : r->file;
        struct origin origin = {op, {r->file, (size_t)scanner_integer(r->s)}};
        scanner_expect(r->s, ":");
        origin.location.column = (size_t)scanner_integer(r->s);
        if (r->file)
            *TILE_APPEND(r->program, r->origins, r->n_origins) = origin;
    }
}

static void read_block(struct reader *r, struct tile_builder b);

static void read_op(struct reader *r, struct tile_builder *b) {
    struct tile_location place = r->program->reading;
    struct tile_op *op = tile_new_op(b, 0, 0, NULL);
    op->location = place;
    if (scanner_sees(r->s, "%")) {
        read_definitions(r, op, NULL);
        scanner_expect(r->s, "=");
    }
    struct slice name = scanner_atom(r->s);
    while (op->opcode < TILE_OPCODE_COUNT && !slice_is(name, tile_opcodes[op->opcode].name))
        op->opcode++;
    if (op->opcode == TILE_OPCODE_COUNT)
        tile_malformed(r->program, "there is no operation `%.*s`", SLICE(name));
    read_inputs(r, op);
    while (op->n_blocks < 2 && (continues_with(r, "(") || continues_with(r, "{")))
        read_block(r, tile_add_block(b, op));
    r->program->reading = place;
    tile_insert(b, op);
}

static void read_block(struct reader *r, struct tile_builder b) {
    if (++r->depth > 2 * TILE_MAX_DEPTH) /* the passes add levels */
        tile_malformed(r->program, "blocks are nested too deeply");
    if (scanner_take(r->s, "(")) {
        read_definitions(r, NULL, b.block);
        scanner_expect(r->s, ")");
    }
    scanner_expect(r->s, "{");
    while (!scanner_take(r->s, "}"))
        read_op(r, &b);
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
    for (size_t i = 0; i < r.n_origins; i++)
        r.origins[i].op->location = r.origins[i].location;
}
