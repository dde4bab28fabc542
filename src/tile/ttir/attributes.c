/* Reads the slices that the parser has left alone: attributes, types and locations. */
#include "tile/ttir/syntax.h"

const struct ttir_attribute *ttir_find(const struct ttir_op *op, const char *key) {
    for (size_t i = 0; i < op->n_attributes; i++)
        if (slice_is(op->attributes[i].key, key))
            return &op->attributes[i];
    return NULL;
}

static struct scanner scan_value(struct tile_program *program, const struct ttir_op *op,
                                 const char *key) {
    const struct ttir_attribute *attribute = ttir_find(op, key);
    attribute = attribute ? attribute : ttir_find(op, "");
    if (!attribute)
        tile_malformed(program, "%.*s lacks the attribute `%s`", SLICE(op->name), key);
    return scanner_of_slice(program, attribute->value);
}

int64_t ttir_integer(struct tile_program *program, const struct ttir_op *op, const char *key) {
    struct scanner s = scan_value(program, op, key);
    return scanner_integer(&s);
}

/* Also a symbol, with or without quotes. */
char *ttir_string(struct tile_program *program, const struct ttir_op *op, const char *key) {
    struct scanner s = scan_value(program, op, key);
    scanner_take(&s, "@");
    if (scanner_sees(&s, "\""))
        return scanner_string(&s);
    struct slice word = scanner_atom(&s);
    return tile_copy_text(program, word.data, word.size);
}

size_t ttir_integers(struct tile_program *program, const struct ttir_op *op, const char *key,
                     int64_t **integers) {
    struct scanner s = scan_value(program, op, key);
    size_t n = 0;
    *integers = NULL;
    scanner_expect(&s, "array<");
    scanner_word(&s);
    while (scanner_take(&s, n ? "," : ":"))
        *TILE_APPEND(program, *integers, n) = scanner_integer(&s);
    scanner_expect(&s, ">");
    return n;
}

bool ttir_is_set(const struct ttir_op *op, const char *key) {
    const struct ttir_attribute *attribute = ttir_find(op, key);
    return attribute && !slice_is(attribute->value, "false");
}

size_t ttir_choice(struct tile_program *program, const struct ttir_op *op, const char *key,
                   const char *const *names) {
    const struct ttir_attribute *given = ttir_find(op, key);
    bool is_number = given && given->value.size && given->value.data[0] <= '9';
    for (size_t i = 0; names[i]; i++)
        if (is_number ? ttir_integer(program, op, key) == (int64_t)i
            : given   ? slice_is(given->value, names[i])
                      : names[i][0] && ttir_find(op, names[i]))
            return i;
    tile_malformed(program, "%.*s has no known `%s`", SLICE(op->name), key);
}

static enum tile_element read_element(struct scanner *s) {
    static const char *const names[TILE_ELEMENT_COUNT] = {"i1",  "i8",      "i16",      "i32",
                                                          "i64", "!tt.ptr", "f8E4M3FN", "f8E5M2",
                                                          "f16", "bf16",    "f32",      "f64"};
    struct slice name = scanner_atom(s);
    const char *bracket = memchr(name.data, '<', name.size);
    s->at = bracket ? bracket : s->at;
    name.size = (size_t)(s->at - name.data);
    for (enum tile_element element = 0; element < TILE_ELEMENT_COUNT; element++)
        if (slice_is(name, names[element]))
            return element;
    tile_fail(s->program, (struct tile_location){0}, ISOTILE_ERR_UNSUPPORTED,
              "the type %.*s is not supported%s", SLICE(name),
              slice_is(name, "!tt.tensordesc") ? "; have Triton rewrite descriptors to pointers"
                                               : "");
}

struct tile_type ttir_type(struct tile_program *program, struct slice text,
                           enum tile_element *pointee) {
    struct scanner s = scanner_of_slice(program, text);
    int64_t *dims = NULL;
    size_t rank = 0;
    bool is_tensor = scanner_take(&s, "tensor<");
    while (is_tensor && scanner_peek(&s) >= '1' && scanner_peek(&s) <= '9') {
        *TILE_APPEND(program, dims, rank) = scanner_integer(&s);
        scanner_expect(&s, "x");
    }
    enum tile_element element = read_element(&s);
    if (element == TILE_PTR && pointee) {
        scanner_expect(&s, "<");
        *pointee = read_element(&s);
    }
    return (struct tile_type){element, tile_shape(program, rank, dims)};
}

static struct ttir_alias *find_alias(struct scanner *s, struct ttir_module *module) {
    struct slice name = scanner_word(s);
    return *tile_map_slot(s->program, &module->aliases, name.data, name.size);
}

/* An alias that is missing, as in an excerpt, is an unknown place. */
static struct tile_location read_location(struct scanner *s, struct ttir_module *module,
                                          size_t depth) {
    struct tile_location found = {0};
    if (depth > 10 * TILE_MAX_DEPTH)
        tile_malformed(s->program, "a location is nested too deeply: the most is %d",
                       10 * TILE_MAX_DEPTH);
    if (scanner_take(s, "#")) {
        struct ttir_alias *alias = find_alias(s, module);
        if (alias && !alias->is_visited) {
            struct scanner inner = scanner_of_slice(s->program, alias->text);
            alias->is_visited = true;
            alias->location = read_location(&inner, module, depth + 1);
        }
        return alias ? alias->location : found;
    }
    if (scanner_take(s, "callsite(")) {
        found = read_location(s, module, depth + 1);
        scanner_expect(s, "at");
        struct tile_location caller = read_location(s, module, depth + 1);
        scanner_expect(s, ")");
        return found.file && !strstr(found.file, "/triton/language/") ? found : caller;
    }
    if (!scanner_sees(s, "\"")) {
        if (scanner_atom(s).size && scanner_take(s, "[")) { /* fused */
            do {
                struct tile_location part = read_location(s, module, depth + 1);
                found = found.file ? found : part;
            } while (scanner_take(s, ","));
            scanner_expect(s, "]");
        }
        return found;
    }
    const char *name = scanner_string(s);
    if (scanner_take(s, "(")) {
        found = read_location(s, module, depth + 1);
        scanner_expect(s, ")");
    } else if (scanner_take(s, ":")) {
        found = (struct tile_location){name, (uint32_t)scanner_integer(s)};
        found.column = scanner_take(s, ":") ? (uint32_t)scanner_integer(s) : 0;
        if (scanner_take(s, "to")) /* the end of a range */
            for (scanner_word(s); scanner_take(s, ":");)
                scanner_word(s);
    }
    return found;
}

struct tile_location ttir_location(struct tile_program *program, struct ttir_module *module,
                                   struct slice text) {
    struct scanner s = scanner_of_slice(program, text);
    return text.size ? read_location(&s, module, 0) : (struct tile_location){0};
}

const char *ttir_location_name(struct tile_program *program, struct ttir_module *module,
                               struct slice text) {
    struct scanner s = scanner_of_slice(program, text);
    const struct ttir_alias *alias = scanner_take(&s, "#") ? find_alias(&s, module) : NULL;
    if (alias)
        s = scanner_of_slice(program, alias->text);
    const char *name = scanner_sees(&s, "\"") ? scanner_string(&s) : NULL;
    return scanner_sees(&s, ":") ? NULL : name;
}
