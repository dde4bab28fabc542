/* translation: a dialect's request as a chat request, and the way back for errors.
 * A dialect checks the shapes that are its own. The values are checked as those of any chat. */
#pragma once

#include "serve/body.h"
#include "serve/dialect/dialect.h"
#include "serve/dialect/node.h"

/* A zeroed struct can be freed. */
struct translation {
    json_t *request; /* as the client sent it */
    struct body chat;
    json_t *origins;    /* for a path in the chat request, that in the client's */
    json_t *tools;      /* for a name that the model calls, what the dialect needs to know of it */
    struct buf ignored; /* paths of what has been left out, joined by commas */
    bool only_counts;   /* nothing will be generated */
    bool hides_thoughts, seals_thoughts;

    /* While it is being made. */
    struct fault *fault;
    json_t *turn; /* the last message */
    struct buf thought;
    bool has_failed; /* for lack of memory */
};

/* Free the translation whether or not this succeeds. */
bool translation_make(const struct dialect *dialect, const struct body *body, bool only_counts,
                      struct translation *translation, struct fault *fault);
void translation_free(struct translation *translation);

/* Makes a fault of the chat request name the members that the client wrote. Yields false. */
bool translation_blame(const struct translation *translation, struct fault *fault);

/* Adds `ignored` to such a list. */
void translation_list_ignored(const struct translation *translation, struct buf *list);

/* ---- For dialects ---- */

typedef bool node_fn(struct translation *translation, const struct node *node);

/* A member of a request has at most one of the three. With none, it changes no output. */
struct member {
    const char *name;
    node_fn *read;
    const char *chat_name; /* under which its value goes on as it is */
    const char *refusal;   /* why not, unless its value is false or empty */
};

/* Reads those that are present, in the table's order. Any other member goes on under its own name,
 * as `seed` does. */
bool translation_read_members(struct translation *translation, const struct member *table,
                              size_t n_members);

/* Reads each item of an array, which may be absent. */
bool translation_read_each(struct translation *translation, const struct node *array,
                           node_fn *read);

/* These take over the value, which is NULL if making it failed. The last sets a member of the chat
 * request that stands for `origin`. */
void translation_put(struct translation *translation, json_t *object, const char *key,
                     json_t *value);
void translation_append(struct translation *translation, json_t *object, const char *key,
                        json_t *value);
void translation_set(struct translation *translation, const char *name, json_t *value,
                     const struct node *origin);

void translation_note_origin(struct translation *translation, const struct node *origin,
                             const char *path_format, ...) PRINTF_LIKE(3, 4);
void translation_ignore(struct translation *translation, const struct node *node);

/* Adds a function with the tool's members in their order, which templates print. The parameters are
 * under `schema_key`. The members of `changes`, which may be NULL, take the place of the tool's. */
bool translation_add_tool(struct translation *translation, const struct node *tool,
                          const char *schema_key, json_t *changes);

/* Takes {"type": "json_schema", "schema": ...}. */
bool translation_read_schema(struct translation *translation, const struct node *format);

#define ONLY_TEXT "the model reads only text; leave out images, audio, documents and files"
#define NO_STATE "this server keeps no state; send the whole conversation with each request"
#define NO_COMPACTION "this server never shortens a prompt; have the client do that"
#define NO_HOSTED_TOOLS "this server runs no tools and knows none; offer it as a function"
