#include "grammar/schema/subschema.h"

#include "base/json.h"
#include "grammar/regex.h"
#include "grammar/schema/formats.h"

#include <math.h>
#include <string.h>

const struct limits no_limits = {TYPE_ANY, .length = {0, UNBOUNDED}, .n_items = {0, UNBOUNDED},
                                 .n_members = {0, UNBOUNDED}};

struct reading {
    struct schema *schema;
    struct subschema *subschema;
    const struct keyword *keyword;
    const json_t *value;
};

struct keyword {
    const char *name;
    unsigned types; /* that it applies to; 0 if it only leads to other schemas */
    void (*read)(const struct reading *reading);
    size_t offset; /* in struct subschema */
    const char *advice;
};

bool schema_attempt(struct schema *schema, const struct place *place, const char *keyword,
                    void (*work)(void *context), void *context) {
    struct draft *draft = schema->draft;
    if (draft_try(draft, work, context) == ISOTILE_OK)
        return true;
    if (schema->is_lenient && !draft->is_spent) {
        if (place->subschema)
            place->subschema->is_loosened = true;
        return false;
    }
    error_prefix(&draft->failure, "`%s` at %s", keyword, document_pointer(place).text);
    draft_throw(draft);
}

void schema_refuse(struct schema *schema, const struct place *place, const char *keyword,
                   const char *advice) {
    if (!schema->is_lenient)
        draft_fail(schema->draft, ISOTILE_ERR_UNSUPPORTED, "`%s` at %s cannot be enforced; %s",
                   keyword, document_pointer(place).text,
                   advice ? advice : "leave it out, and check it once the reply is there");
}

unsigned value_type(struct draft *draft, const json_t *value) {
    if (json_is_real(value))
        return decimal_of_json(draft, value).fraction[0] ? TYPE_FRACTION : TYPE_INTEGER;
    return decimal_is_number(value) ? TYPE_INTEGER
           : json_is_string(value)  ? TYPE_STRING
           : json_is_array(value)   ? TYPE_ARRAY
           : json_is_object(value)  ? TYPE_OBJECT
           : json_is_null(value)    ? TYPE_NULL
                                    : TYPE_BOOLEAN;
}

/* ---- Kinds of values ---- */

static void expect(const struct reading *r, bool is_sound, const char *wanted) {
    if (!is_sound)
        draft_fail(r->schema->draft, ISOTILE_ERR_INVALID, "it must be %s", wanted);
}

static void *field(const struct reading *r) {
    return (char *)r->subschema + r->keyword->offset;
}

static const json_t *sibling(const struct reading *r, const char *keyword) {
    return json_member(r->subschema->place->json, keyword);
}

static struct place *own_place(const struct reading *r) {
    return document_member(&r->schema->document, r->subschema->place, r->keyword->name);
}

static bool is_schema(const json_t *value) {
    return json_is_object(value) || json_is_boolean(value);
}

static void read_schema(const struct reading *r) {
    expect(r, is_schema(r->value), "a schema: an object, true or false");
    *(struct place **)field(r) = own_place(r);
}

static void append_schemas(const struct reading *r, place_list *list) {
    expect(r, json_is_array(r->value), "an array of schemas");
    for (size_t i = 0; i < json_array_size(r->value); i++)
        LIST_PUSH(r->schema->draft, *list, document_item(&r->schema->document, own_place(r), i));
}

static void read_schemas(const struct reading *r) {
    expect(r, json_array_size(r->value) > 0 || r->keyword->types,
           "an array of at least one schema");
    append_schemas(r, field(r));
}

/* No reply comes near the largest count. */
static void read_count(const struct reading *r) {
    struct draft *draft = r->schema->draft;
    expect(r,
           value_type(draft, r->value) == TYPE_INTEGER &&
               !decimal_of_json(draft, r->value).is_negative,
           "a whole number from 0 up");
    *(uint32_t *)field(r) = (uint32_t)fmin(decimal_of_json(draft, r->value).real, INT32_MAX);
}

static void read_as_is(const struct reading *r) {
    *(const json_t **)field(r) = r->value;
}

/* ---- Keywords with rules of their own ---- */

static unsigned type_named(const struct reading *r, const json_t *name) {
    static const struct {
        const char *name;
        unsigned types;
    } types[] = {{"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER},
                 {"number", TYPE_NUMBER}, {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
                 {"object", TYPE_OBJECT}};
    unsigned found = 0;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        found |= json_is_word(name, types[i].name) ? types[i].types : 0;
    expect(r, found,
           "null, boolean, integer, number, string, array or object, as a string or an "
           "array of strings");
    return found;
}

static void read_type(const struct reading *r) {
    unsigned types = json_is_array(r->value) ? 0 : type_named(r, r->value);
    for (size_t i = 0; i < json_array_size(r->value); i++)
        types |= type_named(r, json_array_get(r->value, i));
    r->subschema->limits.types = types;
}

static void read_enum(const struct reading *r) {
    expect(r, json_is_array(r->value), "an array");
    read_as_is(r);
}

static void read_ref(const struct reading *r) {
    expect(r, json_is_c_string(r->value), "a string");
    struct place *target =
        document_resolve(&r->schema->document, r->subschema->place, json_string_value(r->value));
    expect(r, is_schema(target->json), "the place of a schema");
    LIST_PUSH(r->schema->draft, r->subschema->all_of, target);
}

/* Pydantic lets the tag of a union have a default, but reads no value that lacks it. */
static void read_one_of(const struct reading *r) {
    read_schemas(r);
    struct draft *draft = r->schema->draft;
    const json_t *name = json_object_get(sibling(r, "discriminator"), "propertyName");
    if (!json_is_c_string(name))
        return;
    struct place *tag = r->subschema->tag = DRAFT_NEW(draft, struct place);
    *tag = (struct place){draft_keep(draft, json_pack("{s[O]}", "required", name)),
                          r->subschema->place, "discriminator", .base = ""};
}

/* In draft 4, `exclusiveMinimum` is a switch for `minimum`. */
static void read_bound(const struct reading *r) {
    const char *name = r->keyword->name;
    bool is_exclusive = name[0] == 'e', is_low = strstr(name, "inimum");
    if (is_exclusive && json_is_boolean(r->value))
        return;
    expect(r, decimal_is_number(r->value), "a number");
    struct decimal value = decimal_of_json(r->schema->draft, r->value);
    if (strlen(value.whole) > MOST_BOUND_DIGITS)
        draft_fail(r->schema->draft, ISOTILE_ERR_UNSUPPORTED, "too large: it may have %d digits",
                   MOST_BOUND_DIGITS);
    struct number_range range = {0};
    *(is_low ? &range.low : &range.high) = (struct bound){
        true,
        is_exclusive || json_is_true(sibling(r, is_low ? "exclusiveMinimum" : "exclusiveMaximum")),
        value};
    number_range_intersect(&r->subschema->limits.numbers, &range);
}

static void read_obstacle(const struct reading *r) {
    LIST_PUSH(r->schema->draft, r->subschema->obstacles,
              {r->keyword->name, r->keyword->advice, r->keyword->types});
}

static void read_multiple(const struct reading *r) {
    expect(r, decimal_is_number(r->value), "a number above 0");
    double multiple = decimal_of_json(r->schema->draft, r->value).real;
    expect(r, multiple > 0, "a number above 0");
    if (multiple <= LARGEST_MULTIPLE && fmod(multiple * STEPS_PER_UNIT, 1) == 0)
        r->subschema->limits.numbers.multiple = (uint64_t)(multiple * STEPS_PER_UNIT);
    else
        read_obstacle(r);
}

static struct dfa search_for(struct draft *draft, struct span pattern) {
    return dfa_of_expr(draft, regex_parse(draft, pattern), DFA_ANYWHERE);
}

static void read_pattern(const struct reading *r) {
    expect(r, json_is_string(r->value), "a string");
    struct span pattern = {json_string_value(r->value), json_string_length(r->value)};
    struct draft *draft = r->schema->draft;
    void **known = memo_at(draft, &draft->patterns, pattern.bytes, pattern.n_bytes);
    void *has_failed = draft, *before = *known;
    expect(r, before != has_failed || !r->schema->is_lenient, "one that compiles");
    *known = has_failed;
    r->subschema->pattern =
        before && before != has_failed ? *(struct dfa *)before : search_for(draft, pattern);
    *known = &r->subschema->pattern;
}

/* A format that has no text in common with the pattern beside it can only be meant as a note, as
 * "time" is beside a pattern for hours and minutes. */
static void read_format(const struct reading *r) {
    struct draft *draft = r->schema->draft;
    expect(r, json_is_string(r->value), "a string");
    const struct string_format *format = string_format_named(json_string_value(r->value));
    if (!format)
        return;
    const void *pair[] = {format, r->subschema->pattern.states};
    struct dfa **both =
        (struct dfa **)memo_at(draft, &r->schema->draft->formats, pair, sizeof pair);
    if (!*both) {
        struct dfa dfa = dfa_combine(draft, dfa_of_regex(draft, format->pattern, DFA_WHOLE),
                                     DFA_AND, r->subschema->pattern);
        *both = (void *)draft_copy(draft, &dfa, sizeof dfa);
    }
    if ((*both)->n_states == 0)
        return;
    r->subschema->format = **both;
    r->subschema->longest_in_format = format->longest ? format->longest : UNBOUNDED;
}

/* Up to draft 7, an array in `items` is `prefixItems`, and `additionalItems` follows it. */
static void read_items(const struct reading *r) {
    if (json_is_array(r->value) && !sibling(r, "prefixItems"))
        append_schemas(r, &r->subschema->first_items);
    else
        read_schema(r);
}

static void read_additional_items(const struct reading *r) {
    if (json_is_array(sibling(r, "items")))
        read_schema(r);
}

static void read_unique_items(const struct reading *r) {
    expect(r, json_is_boolean(r->value), "true or false");
    r->subschema->has_unique_items = json_is_true(r->value);
}

static void read_properties(const struct reading *r) {
    expect(r, json_is_object(r->value), "an object that maps names to schemas");
    r->subschema->properties = own_place(r);
}

static void read_pattern_properties(const struct reading *r) {
    expect(r, json_is_object(r->value), "an object that maps patterns to schemas");
    const char *pattern;
    json_t *value;
    json_object_foreach ((json_t *)r->value, pattern, value)
        LIST_PUSH(r->schema->draft, r->subschema->patterned,
                  {search_for(r->schema->draft, (struct span){pattern, strlen(pattern)}),
                   document_member(&r->schema->document, own_place(r), pattern)});
}

/* If a pattern was left out, its keys would count as additional ones. */
static void read_additional_properties(const struct reading *r) {
    if (r->subschema->patterned.n == json_object_size(sibling(r, "patternProperties")))
        read_schema(r);
}

static void read_required(const struct reading *r) {
    expect(r, json_is_array(r->value), "an array of names, in the schema of the object");
    for (size_t i = 0; i < json_array_size(r->value); i++)
        expect(r, json_is_c_string(json_array_get(r->value, i)), "an array of names");
    read_as_is(r);
}

static void read_if(const struct reading *r) {
    if (sibling(r, "then") || sibling(r, "else"))
        read_obstacle(r);
}

static void read_obstacle_unless_void(const struct reading *r) {
    if (!json_is_true(r->value) && !(json_is_object(r->value) && json_object_size(r->value) == 0))
        read_obstacle(r);
}

#define AT(field) offsetof(struct subschema, field)

/* They are read in this order. All others are annotations. */
static const struct keyword keywords[] = {
    {"type", 0, read_type},
    {"$ref", 0, read_ref},
    {"allOf", 0, read_schemas, AT(all_of)},
    {"anyOf", 0, read_schemas, AT(any_of)},
    {"oneOf", 0, read_one_of, AT(one_of)},
    {"not", 0, read_schema, AT(negated)},
    {"enum", TYPE_ANY, read_enum, AT(enumeration)},
    {"const", TYPE_ANY, read_as_is, AT(constant)},

    {"minimum", TYPE_NUMBER, read_bound},
    {"maximum", TYPE_NUMBER, read_bound},
    {"exclusiveMinimum", TYPE_NUMBER, read_bound},
    {"exclusiveMaximum", TYPE_NUMBER, read_bound},
    {"multipleOf", TYPE_NUMBER, read_multiple,
     .advice = "it can be up to 1024, in whole numbers, halves, quarters, eighths or sixteenths"},

    {"minLength", TYPE_STRING, read_count, AT(limits.length.low)},
    {"maxLength", TYPE_STRING, read_count, AT(limits.length.high)},
    {"pattern", TYPE_STRING, read_pattern},
    {"format", TYPE_STRING, read_format},

    {"prefixItems", TYPE_ARRAY, read_schemas, AT(first_items)},
    {"items", TYPE_ARRAY, read_items, AT(other_items)},
    {"additionalItems", TYPE_ARRAY, read_additional_items, AT(other_items)},
    {"minItems", TYPE_ARRAY, read_count, AT(limits.n_items.low)},
    {"maxItems", TYPE_ARRAY, read_count, AT(limits.n_items.high)},
    {"uniqueItems", TYPE_ARRAY, read_unique_items},

    {"properties", TYPE_OBJECT, read_properties},
    {"patternProperties", TYPE_OBJECT, read_pattern_properties},
    {"additionalProperties", TYPE_OBJECT, read_additional_properties, AT(other_members)},
    {"propertyNames", TYPE_OBJECT, read_schema, AT(keys)},
    {"required", TYPE_OBJECT, read_required, AT(required)},
    {"minProperties", TYPE_OBJECT, read_count, AT(limits.n_members.low)},
    {"maxProperties", TYPE_OBJECT, read_count, AT(limits.n_members.high)},

    {"if", TYPE_ANY, read_if, .advice = "write the cases as `anyOf`"},
    {"$dynamicRef", TYPE_ANY, read_obstacle, .advice = "use `$ref`"},
    {"$recursiveRef", TYPE_ANY, read_obstacle, .advice = "use `$ref`"},
    {"contains", TYPE_ARRAY, read_obstacle},
    {"unevaluatedItems", TYPE_ARRAY, read_obstacle_unless_void, .advice = "use `items`"},
    {"unevaluatedProperties", TYPE_OBJECT, read_obstacle_unless_void,
     .advice = "use `additionalProperties`"},
    {"dependentRequired", TYPE_OBJECT, read_obstacle_unless_void,
     .advice = "write the cases as `anyOf`"},
    {"dependentSchemas", TYPE_OBJECT, read_obstacle_unless_void,
     .advice = "write the cases as `anyOf`"},
    {"dependencies", TYPE_OBJECT, read_obstacle_unless_void,
     .advice = "write the cases as `anyOf`"},
};

static void read_keyword(void *reading) {
    ((const struct reading *)reading)->keyword->read(reading);
}

struct subschema *subschema_at(struct schema *schema, struct place *place) {
    if (place->subschema)
        return place->subschema;
    struct subschema *subschema = place->subschema = DRAFT_NEW(schema->draft, struct subschema);
    *subschema = (struct subschema){(uint32_t)schema->subschemas.n,
                                    place,
                                    .limits = no_limits,
                                    .pattern = dfa_anything,
                                    .format = dfa_anything,
                                    .longest_in_format = UNBOUNDED};
    LIST_PUSH(schema->draft, schema->subschemas, subschema);
    if (!is_schema(place->json) && !schema->is_lenient)
        draft_fail(schema->draft, ISOTILE_ERR_INVALID,
                   "%s must be a schema: an object, true or false", document_pointer(place).text);
    subschema->limits.types = json_is_false(place->json) ? 0 : TYPE_ANY;
    for (const struct keyword *keyword = keywords; keyword < keywords + COUNT_OF(keywords);
         keyword++) {
        struct reading reading = {schema, subschema, keyword,
                                  json_object_get(place->json, keyword->name)};
        /* Programs that write schemas from structs spell an absent keyword as null. */
        if (!reading.value || (json_is_null(reading.value) && keyword->read != read_as_is) ||
            (keyword->types && !(keyword->types & subschema->limits.types)))
            continue;
        schema_attempt(schema, place, keyword->name, read_keyword, &reading);
        subschema->narrowed |= keyword->types;
    }
    subschema->is_loosened |=
        schema->is_lenient && (subschema->one_of.n > 0 || !is_schema(place->json));
    subschema->narrowed |= subschema->is_loosened ? TYPE_ANY : 0;
    return subschema;
}
