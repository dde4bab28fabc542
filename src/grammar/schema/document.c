#include "grammar/schema/document.h"

#include "base/json.h"
#include "base/utf8.h"
#include "grammar/schema/uri.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEY_BYTES = 80
};

/* The keywords whose values are schemas or arrays of them, and those that map names to schemas. */
static const char *const holders[] = {"allOf",
                                      "anyOf",
                                      "oneOf",
                                      "not",
                                      "if",
                                      "then",
                                      "else",
                                      "items",
                                      "prefixItems",
                                      "additionalItems",
                                      "contains",
                                      "additionalProperties",
                                      "propertyNames",
                                      "unevaluatedItems",
                                      "unevaluatedProperties",
                                      "contentSchema"};
static const char *const maps[] = {
    "$defs", "definitions", "properties", "patternProperties", "dependentSchemas", "dependencies"};

static const char *name_in(const json_t *schema, const char *keyword) {
    const json_t *name = json_object_get(schema, keyword);
    return json_is_c_string(name) ? json_string_value(name) : NULL;
}

static struct place *new_place(struct document *document, struct place value) {
    struct place *place = DRAFT_NEW(document->draft, struct place);
    const char *id = name_in(value.json, "$id");
    *place = value;
    place->base = id ? uri_resolve(document->draft, value.base, id) : value.base;
    return place;
}

void document_init(struct document *document, struct draft *draft, const json_t *json) {
    *document = (struct document){draft};
    document->root = new_place(document, (struct place){json, .base = "schema:///"});
}

static struct place *child(struct document *document, struct place *parent, const json_t *json,
                           const char *key, size_t index) {
    uintptr_t name[] = {(uintptr_t)parent, key ? (uintptr_t)key : index};
    void **known = memo_at(document->draft, &document->children, name, sizeof name);
    if (!*known)
        *known = new_place(document, (struct place){json, parent, key, index, parent->base});
    return *known;
}

struct place *document_member(struct document *document, struct place *object, const char *key) {
    void *member = json_object_iter_at((json_t *)object->json, key);
    if (!member)
        return NULL;
    return child(document, object, json_object_iter_value(member), json_object_iter_key(member), 0);
}

struct place *document_item(struct document *document, struct place *array, size_t index) {
    const json_t *item = json_array_get(array->json, index);
    return item ? child(document, array, item, NULL, index) : NULL;
}

/* ---- References ---- */

static struct place **at_address(struct document *document, const char *uri, const char *anchor) {
    const char *name = draft_format(document->draft, "%s#%s", uri, anchor);
    return (struct place **)memo_at(document->draft, &document->addresses, name, strlen(name));
}

static void note_names(struct document *document, struct place *schema) {
    const char *id = name_in(schema->json, "$id");
    const char *anchors[] = {
        schema == document->root ? "" : NULL, id ? uri_fragment(document->draft, id) : NULL,
        name_in(schema->json, "$anchor"), name_in(schema->json, "$dynamicAnchor")};
    for (size_t i = 0; i < COUNT_OF(anchors); i++) {
        struct place **known = anchors[i] ? at_address(document, schema->base, anchors[i]) : NULL;
        if (known && !*known)
            *known = schema;
    }
}

static void list_children(struct document *document, struct place *place, place_list *list) {
    for (size_t i = 0; i < json_array_size(place->json); i++)
        LIST_PUSH(document->draft, *list, document_item(document, place, i));
    for (size_t i = 0; i < COUNT_OF(holders) && json_is_object(place->json); i++)
        if (json_object_get(place->json, holders[i]))
            LIST_PUSH(document->draft, *list, document_member(document, place, holders[i]));
    for (size_t i = 0; i < COUNT_OF(maps) && json_is_object(place->json); i++) {
        struct place *map = document_member(document, place, maps[i]);
        const char *key;
        json_t *value;
        json_object_foreach (map ? (json_t *)map->json : NULL, key, value)
            LIST_PUSH(document->draft, *list, child(document, map, value, key, 0));
    }
}

static void index_names(struct document *document) {
    place_list schemas = {0};
    LIST_PUSH(document->draft, schemas, document->root);
    for (size_t i = 0; i < schemas.n; i++) {
        note_names(document, schemas.items[i]);
        list_children(document, schemas.items[i], &schemas);
    }
    document->is_indexed = true;
}

static struct place *follow_pointer(struct document *document, struct place *place,
                                    const char *at) {
    char *step = draft_array(document->draft, strlen(at) + 1, 1);
    while (place && *at == '/') {
        size_t n = 0;
        for (at++; *at && *at != '/'; at++)
            step[n++] =
                (char)(at[0] == '~' && (at[1] == '0' || at[1] == '1') ? "~/"[*++at - '0'] : *at);
        step[n] = '\0';
        bool is_index = json_is_array(place->json) && n > 0 && strspn(step, "0123456789") == n;
        place = is_index ? document_item(document, place, strtoull(step, NULL, 10))
                         : document_member(document, place, step);
    }
    return place;
}

struct place *document_resolve(struct document *document, const struct place *from,
                               const char *reference) {
    struct draft *draft = document->draft;
    if (!document->is_indexed)
        index_names(document);
    const char *uri = uri_resolve(draft, from->base, reference);
    const char *fragment = uri_fragment(draft, reference);
    struct place *resource = *at_address(document, uri, "");
    if (!resource)
        draft_fail(
            draft, ISOTILE_ERR_UNSUPPORTED,
            "\"%.200s\" is outside this schema, and nothing is fetched; copy it into `$defs`",
            reference);
    struct place *target = fragment[0] == '/' ? follow_pointer(document, resource, fragment)
                                              : *at_address(document, uri, fragment);
    if (!target)
        draft_fail(draft, ISOTILE_ERR_INVALID, "the schema has nothing at \"%.200s\"", reference);
    return target;
}

static size_t write_step(const struct place *place, char out[2 * KEY_BYTES + 1]) {
    const char *key = place->key;
    if (!key)
        return (size_t)snprintf(out, KEY_BYTES, "/%zu", place->index);
    size_t n = 0, n_shown = utf8_valid_length(key, min_size(strlen(key), KEY_BYTES));
    out[n++] = '/';
    for (size_t i = 0; i < n_shown; i++) {
        if (key[i] == '~' || key[i] == '/')
            out[n++] = '~';
        out[n++] = (char)(key[i] == '~' ? '0' : key[i] == '/' ? '1' : key[i]);
    }
    return n;
}

struct pointer document_pointer(const struct place *place) {
    char tail[POINTER_BYTES - sizeof "#/..."], step[2 * KEY_BYTES + 1];
    size_t start = sizeof tail;
    for (size_t n; place->parent && (n = write_step(place, step)) <= start; place = place->parent)
        memcpy(tail + (start -= n), step, n);
    struct pointer pointer;
    snprintf(pointer.text, sizeof pointer.text, "#%s%.*s", place->parent ? "/..." : "",
             (int)(sizeof tail - start), tail + start);
    return pointer;
}
