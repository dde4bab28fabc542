#include "grammar/schema/validate.h"

#include "base/utf8.h"

#include <string.h>

enum {
    LONG_ENUM = 16
};

struct check {
    struct schema *schema;
    struct clause *clause; /* a plain one */
    enum strictness strictness;
};

void refuse_obstacles(struct schema *schema, const struct clause *clause, unsigned types) {
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        for (size_t j = 0; j < part->obstacles.n; j++) {
            const struct obstacle *obstacle = &part->obstacles.items[j];
            if (!(obstacle->types & types))
                continue;
            schema_refuse(schema, part->place, obstacle->keyword, obstacle->advice);
            schema->n_doubts++;
        }
        schema->n_doubts += part->is_loosened;
    }
}

/* Unlike json_equal, it takes 1.0 for 1. */
static bool are_equal(struct draft *draft, const json_t *a, const json_t *b) {
    draft_spend(draft, 4 + json_string_length(a) / 32);
    if (decimal_is_number(a) && decimal_is_number(b) && json_typeof(a) != json_typeof(b)) {
        struct decimal left = decimal_of_json(draft, a), right = decimal_of_json(draft, b);
        return decimal_compare(&left, &right) == 0;
    }
    if (json_typeof(a) != json_typeof(b) || json_array_size(a) != json_array_size(b) ||
        json_object_size(a) != json_object_size(b))
        return false;
    for (size_t i = 0; i < json_array_size(a); i++)
        if (!are_equal(draft, json_array_get(a, i), json_array_get(b, i)))
            return false;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)a, key, member) {
        draft_spend(draft, strlen(key) / 4);
        if (!json_object_get(b, key) || !are_equal(draft, member, json_object_get(b, key)))
            return false;
    }
    return json_is_array(a) || json_is_object(a) || json_equal(a, b);
}

/* Whether one of the array's first items equals the value. */
static bool is_among(struct draft *draft, const json_t *array, size_t n_items,
                     const json_t *value) {
    for (size_t i = 0; i < n_items; i++)
        if (are_equal(draft, json_array_get(array, i), value))
            return true;
    return false;
}

/* Where a memo has a string or an integer; NULL for other values. */
static void **scalar_at(struct draft *draft, struct memo *memo, const json_t *value) {
    if (json_is_integer(value)) {
        uint8_t key[1 + sizeof(json_int_t)] = {0xff}; /* which begins no UTF-8 */
        memcpy(key + 1, &(json_int_t){json_integer_value(value)}, sizeof(json_int_t));
        return memo_at(draft, memo, key, sizeof key);
    }
    return json_is_string(value)
               ? memo_at(draft, memo, json_string_value(value), json_string_length(value))
               : NULL;
}

/* One long `enum` is often searched for each value of another. */
static bool is_enumerated(struct draft *draft, struct subschema *part, const json_t *value) {
    size_t n_items = json_array_size(part->enumeration);
    if (n_items > LONG_ENUM && !part->has_indexed_enum) {
        part->has_indexed_enum = true;
        for (size_t i = 0; i < n_items; i++) {
            json_t *item = json_array_get(part->enumeration, i);
            void **known = scalar_at(draft, &part->enumerated, item);
            if (known)
                *known = item;
            part->enumerates_reals |= json_is_real(item);
        }
    }
    bool is_indexed = n_items > LONG_ENUM && !(part->enumerates_reals && decimal_is_number(value));
    void **known = is_indexed ? scalar_at(draft, &part->enumerated, value) : NULL;
    return known ? *known != NULL : is_among(draft, part->enumeration, n_items, value);
}

static bool is_counted(struct count_range range, size_t count) {
    return range.low <= count && count <= range.high;
}

static bool check_string(const struct check *check, const json_t *value) {
    const struct strings *strings = clause_strings(check->schema, check->clause, check->strictness);
    struct span text = {json_string_value(value), json_string_length(value)};
    size_t length = 0;
    for (size_t i = 0; i < text.n_bytes; i++)
        length += !utf8_is_continuation(text.bytes[i]);
    draft_spend(check->schema->draft, text.n_bytes);
    return is_counted(strings->length, length) && dfa_accepts(strings->dfa, text);
}

static bool check_array(const struct check *check, const json_t *array) {
    struct schema *schema = check->schema;
    bool must_differ = false;
    for (size_t i = 0; i < check->clause->parts.n; i++)
        must_differ |= check->clause->parts.items[i]->has_unique_items;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        if ((must_differ && is_among(schema->draft, array, i, item)) ||
            !validate(schema, clause_of_item(schema, check->clause, i), item, check->strictness))
            return false;
    }
    return is_counted(check->clause->limits.n_items, json_array_size(array));
}

static bool check_object(const struct check *check, const json_t *object) {
    struct schema *schema = check->schema;
    for (size_t i = 0; i < check->clause->parts.n; i++) {
        const json_t *required = check->clause->parts.items[i]->required;
        for (size_t j = 0; j < json_array_size(required); j++) {
            const json_t *name = json_array_get(required, j);
            draft_spend(schema->draft, 8 + json_string_length(name) / 4);
            if (!json_object_get(object, json_string_value(name)))
                return false;
        }
    }
    struct clause *keys = clause_of_keys(schema, check->clause);
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)object, key, member) {
        if ((keys->facts.n > 0 &&
             !validate(schema, keys, draft_keep(schema->draft, json_string(key)),
                       check->strictness)) ||
            !validate(schema, clause_of_member(schema, check->clause, key), member,
                      check->strictness))
            return false;
    }
    return is_counted(check->clause->limits.n_members, json_object_size(object));
}

static bool check_own_type(const struct check *check, const json_t *value, unsigned type) {
    if (type & TYPE_NUMBER) {
        struct decimal number = decimal_of_json(check->schema->draft, value);
        return number_range_has(&check->clause->limits.numbers, &number);
    }
    return type == TYPE_STRING   ? check_string(check, value)
           : type == TYPE_ARRAY  ? check_array(check, value)
           : type == TYPE_OBJECT ? check_object(check, value)
                                 : true;
}

/* `source` is a part whose list is known to hold the value, or NULL. */
static bool check_plain(const struct check *check, const json_t *value,
                        const struct subschema *source) {
    struct schema *schema = check->schema;
    const struct clause *clause = check->clause;
    unsigned type = value_type(schema->draft, value);
    if (!(clause->limits.types & type))
        return false;
    draft_spend(schema->draft, 4 * clause->parts.n);
    for (size_t i = 0; i < clause->parts.n; i++) {
        struct subschema *part = clause->parts.items[i];
        bool searches = part->enumeration && (part != source || part->constant);
        if ((part->constant && !are_equal(schema->draft, part->constant, value)) ||
            (searches && !is_enumerated(schema->draft, part, value)))
            return false;
    }
    if (!check_own_type(check, value, type))
        return false;
    for (size_t i = 0; i < clause->exclusions.n; i++) {
        struct clause *excluded = clause_at(schema, clause->exclusions.items[i].subschema->place);
        size_t n_doubts = schema->n_doubts;
        /* What passes only because a keyword was left out is not known to be excluded. */
        if (validate(schema, excluded, value,
                     check->strictness == SURELY && !schema->is_lenient ? POSSIBLY : SURELY) &&
            schema->n_doubts == n_doubts)
            return false;
    }
    refuse_obstacles(schema, clause, type);
    return true;
}

bool validate(struct schema *schema, struct clause *clause, const json_t *value,
              enum strictness strictness) {
    const json_t *outer = clause->validating;
    if (outer == value || schema->depth >= GRAMMAR_MAX_NESTING) {
        if (outer == value)
            schema_refuse(schema, clause->place, "$ref",
                          "it leads back to itself without reaching a value");
        else if (!schema->is_lenient || json_is_array(value) || json_is_object(value))
            draft_fail(schema->draft, ISOTILE_ERR_UNSUPPORTED,
                       "too large: it is nested more than %d deep", GRAMMAR_MAX_NESTING);
        schema->n_doubts++;
        return true;
    }
    clause->validating = value;
    schema->depth++;
    clause_list cases = clause_cases(schema, clause);
    bool is_valid = false;
    for (size_t i = 0; i < cases.n && !is_valid; i++)
        is_valid = check_plain(&(struct check){schema, cases.items[i], strictness}, value, NULL);
    schema->depth--;
    clause->validating = outer;
    return is_valid;
}

bool validate_listed(struct schema *schema, struct clause *clause, size_t index,
                     enum strictness strictness) {
    return check_plain(&(struct check){schema, clause, strictness}, clause_listed(clause, index),
                       clause->listing);
}
