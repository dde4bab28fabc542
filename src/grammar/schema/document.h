/* document: the places in a JSON Schema, and the references between them. */
#pragma once

#include "grammar/expr.h"

/* A value of the document, with the way to it. */
struct place {
    const json_t *json;
    struct place *parent;
    const char *key; /* in the parent, or NULL for an index */
    size_t index;
    const char *base;            /* the address that references start from */
    struct subschema *subschema; /* once it has been read as one */
};

typedef LIST_OF(struct place *) place_list;

struct document {
    struct draft *draft;
    struct place *root;
    struct memo children, addresses;
    bool is_indexed;
};

/* Borrows the JSON. */
void document_init(struct document *document, struct draft *draft, const json_t *json);

/* NULL if there is no such member or item. */
struct place *document_member(struct document *document, struct place *object, const char *key);
struct place *document_item(struct document *document, struct place *array, size_t index);

/* Fails if the reference leads nowhere or out of the document. */
struct place *document_resolve(struct document *document, const struct place *from,
                               const char *reference);

enum {
    POINTER_BYTES = 320
};

/* A JSON pointer such as #/properties/name, shortened if it is long. It takes no memory of the
 * draft, which may have run out. */
struct pointer {
    char text[POINTER_BYTES];
} document_pointer(const struct place *place);
