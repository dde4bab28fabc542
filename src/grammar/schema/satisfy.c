#include "grammar/schema/satisfy.h"

#include "grammar/schema/validate.h"

#include <string.h>

static bool refute(struct clause *clause, const char *reason) {
    clause->refutation = (struct refutation){clause->place, reason};
    return false;
}

static bool has_value(struct schema *schema, struct clause *whole, struct clause *part,
                      enum strictness strictness) {
    if (satisfying_types(schema, part, strictness))
        return true;
    whole->refutation = part->refutation;
    return false;
}

/* The types of which the clause certainly takes every value. */
static unsigned whole_types(struct schema *schema, struct clause *clause) {
    clause_list cases = clause_cases(schema, clause);
    unsigned whole = 0;
    for (size_t i = 0; i < cases.n; i++) {
        unsigned types = cases.items[i]->exclusions.n ? 0 : cases.items[i]->limits.types;
        for (size_t j = 0; j < cases.items[i]->parts.n; j++)
            types &= ~cases.items[i]->parts.items[j]->narrowed;
        whole |= types;
    }
    return whole;
}

static unsigned number_types(struct schema *schema, struct clause *clause, unsigned types,
                             enum strictness strictness) {
    const struct number_range *range = &clause->limits.numbers;
    if (!number_bounds_allow_integer(schema->draft, range))
        types &= ~(unsigned)TYPE_INTEGER;
    if (!number_bounds_allow_fraction(range) ||
        (range->multiple && range->multiple % STEPS_PER_UNIT == 0))
        types &= ~(unsigned)TYPE_FRACTION;
    if (types && strictness == SURELY && range->multiple && range->low.is_set &&
        range->high.is_set &&
        number_dfa(schema->draft, range, !(types & TYPE_FRACTION)).n_states == 0)
        types = 0;
    if (!types)
        refute(
            clause,
            range->multiple
                ? "no number of its `type` and `multipleOf` is between its `minimum` and `maximum`"
                : "no number of its `type` is between its `minimum` and `maximum`");
    return types;
}

static bool has_string(struct schema *schema, struct clause *clause, enum strictness strictness) {
    const struct strings *strings = clause_strings(schema, clause, strictness);
    if (strings->length.low > strings->length.high)
        return refute(clause, "its `minLength` is above its `maxLength`");
    return (strings->dfa.n_states > 0 && strings->dfa.states->shortest <= strings->length.high) ||
           refute(clause, "no string has its `pattern`, `format`, `minLength` and `maxLength`");
}

static bool has_array(struct schema *schema, struct clause *clause, enum strictness strictness) {
    struct count_range count = clause->limits.n_items;
    if (count.low > count.high)
        return refute(clause, "its `minItems` is above its `maxItems`");
    for (size_t i = 0; i < min_size(count.low, clause_n_first_items(clause) + 1); i++)
        if (!has_value(schema, clause, clause_of_item(schema, clause, i), strictness))
            return false;
    return true;
}

static bool has_member(struct schema *schema, struct clause *clause, const json_t *name,
                       enum strictness strictness) {
    struct clause *keys = clause_of_keys(schema, clause);
    struct clause *member = clause_of_member(schema, clause, json_string_value(name));
    bool is_barred = keys->facts.n > 0 && !validate(schema, keys, name, strictness);
    for (size_t i = 0; i < member->parts.n; i++)
        is_barred |= json_is_false(member->parts.items[i]->place->json);
    if (is_barred && strictness == POSSIBLY)
        return false;
    if (is_barred)
        return refute(clause,
                      draft_format(schema->draft,
                                   "\"%.80s\" is `required`, but is not allowed as a member",
                                   json_string_value(name)));
    return has_value(schema, clause, member, strictness);
}

static bool has_object(struct schema *schema, struct clause *clause, enum strictness strictness) {
    struct count_range count = clause->limits.n_members;
    if (count.low > count.high)
        return refute(clause, "its `minProperties` is above its `maxProperties`");
    struct memo names = {0};
    for (size_t i = 0; i < clause->parts.n; i++) {
        const struct subschema *part = clause->parts.items[i];
        for (size_t j = 0; j < json_array_size(part->required); j++) {
            const json_t *name = json_array_get(part->required, j);
            if (!has_member(schema, clause, name, strictness))
                return false;
            if (count.high != UNBOUNDED)
                memo_at(schema->draft, &names, json_string_value(name), json_string_length(name));
        }
        if (json_is_false(part->other_members ? part->other_members->json : NULL) &&
            !part->patterned.n &&
            count.low > json_object_size(part->properties ? part->properties->json : NULL))
            return refute(clause, "its `minProperties` is more than it allows");
    }
    return names.values.n <= count.high ||
           refute(clause, "it has more `required` members than its `maxProperties`");
}

static unsigned listed_types(struct schema *schema, struct clause *clause,
                             enum strictness strictness) {
    unsigned types = 0;
    for (size_t i = 0; i < clause_n_listed(clause); i++) {
        unsigned type = value_type(schema->draft, clause_listed(clause, i));
        if (!(types & type) && validate_listed(schema, clause, i, strictness))
            types |= type;
    }
    refute(clause, clause->listing->constant ? "its `const` does not fit the rest of it"
                                             : "its `enum` has no value that fits the rest of it");
    return types;
}

static unsigned plain_types(struct schema *schema, struct clause *clause,
                            enum strictness strictness) {
    if (clause->listing)
        return listed_types(schema, clause, strictness);
    unsigned types = clause->limits.types;
    for (size_t i = 0; i < clause->exclusions.n; i++)
        types &=
            ~whole_types(schema, clause_at(schema, clause->exclusions.items[i].subschema->place));
    refute(clause, "its `not`, or the other branches of its `oneOf`, leave no value");
    if (types & TYPE_NUMBER)
        types = (types & ~(unsigned)TYPE_NUMBER) |
                number_types(schema, clause, types & TYPE_NUMBER, strictness);
    if ((types & TYPE_STRING) && !has_string(schema, clause, strictness))
        types &= ~(unsigned)TYPE_STRING;
    if ((types & TYPE_ARRAY) && !has_array(schema, clause, strictness))
        types &= ~(unsigned)TYPE_ARRAY;
    if ((types & TYPE_OBJECT) && !has_object(schema, clause, strictness))
        types &= ~(unsigned)TYPE_OBJECT;
    return types;
}

/* Recursion is given the benefit of the doubt. The program is pruned of what never ends. */
unsigned satisfying_types(struct schema *schema, struct clause *clause,
                          enum strictness strictness) {
    struct verdict *verdict = &clause->verdicts[strictness];
    if (verdict->state == VERDICT_KNOWN)
        return verdict->types;
    if (verdict->state == VERDICT_UNDER_WAY && !schema->endless)
        schema->endless = clause->place;
    if (verdict->state == VERDICT_UNDER_WAY || schema->depth >= GRAMMAR_MAX_NESTING / 2)
        return clause->limits.types;
    verdict->state = VERDICT_UNDER_WAY;
    schema->depth++;
    clause_list cases = clause_cases(schema, clause);
    refute(clause, "it is `false`, or its parts agree on no `type`");
    unsigned types = 0;
    for (size_t i = 0; i < cases.n; i++) {
        types |= clause->is_plain ? plain_types(schema, clause, strictness)
                                  : satisfying_types(schema, cases.items[i], strictness);
        clause->refutation = cases.items[i]->refutation;
    }
    schema->depth--;
    *verdict = (struct verdict){VERDICT_KNOWN, types};
    return types;
}

unsigned writable_types(struct schema *schema, struct clause *clause) {
    unsigned types =
        satisfying_types(schema, clause, SURELY) & ~(unsigned)(TYPE_NULL | TYPE_BOOLEAN);
    refuse_obstacles(schema, clause, types);
    for (size_t i = 0; i < clause->parts.n; i++)
        if ((types & TYPE_ARRAY) && clause->parts.items[i]->has_unique_items &&
            clause->limits.n_items.high > 1)
            schema_refuse(schema, clause->parts.items[i]->place, "uniqueItems", NULL);
    struct clause *rest = clause->exclusions.n ? clause_without_exclusions(schema, clause) : NULL;
    /* Fractions are written together with the integers. */
    unsigned written = types & TYPE_FRACTION ? types | TYPE_INTEGER : types;
    for (size_t i = 0; i < clause->exclusions.n && written; i++) {
        const struct exclusion *exclusion = &clause->exclusions.items[i];
        struct clause *both =
            clause_and(schema, rest, clause_at(schema, exclusion->subschema->place));
        if (satisfying_types(schema, both, POSSIBLY) & written)
            schema_refuse(
                schema, exclusion->owner, exclusion->keyword,
                strcmp(exclusion->keyword, "not") == 0
                    ? "it can only rule out whole types, or values of an `enum`"
                    : "a value could match two of its branches; use `anyOf`, or tell them "
                      "apart by `type` or by a required `const`");
    }
    return types;
}
