/* scheme: how one engine's pages are named and spelled in a store. Any thread may read it, but
 * for the space, which changes with the weights and belongs to the engine's thread. */
#pragma once

#include "engine/budget.h"
#include "engine/step.h"
#include "engine/store/codec.h"
#include "store/store.h"

struct scheme {
    struct digest space; /* of all that decides the bytes of a block, but its tokens */
    char space_text[2 * DIGEST_BYTES + 1];
    struct window_reach reach;
    struct page_form {
        char suffix[STORE_SUFFIX_BYTES]; /* empty if the engine has no such pages */
        struct codec codec;
    } forms[N_PAGE_KINDS];
};

struct scheme_parts {
    const struct model *model, *drafter; /* the second may be NULL */
    const struct budget *budget;
    struct device *device;
    struct digest numerics;
};

/* Takes a zeroed struct, which must be freed whether or not this succeeds. */
isotile_status scheme_init(struct scheme *scheme, const struct scheme_parts *parts,
                           isotile_error *err);
void scheme_free(struct scheme *scheme);

/* For new weights. */
void scheme_set_space(struct scheme *scheme, const struct scheme_parts *parts);

/* The key before a tenant's first block. `salt` may be NULL. */
struct digest scheme_root(const struct scheme *scheme, const char *salt);

static inline bool scheme_has(const struct scheme *scheme, enum page_kind kind) {
    return scheme->forms[kind].suffix[0];
}

/* With its size, but without memory. */
struct store_item scheme_item(const struct scheme *scheme, enum page_kind kind,
                              const struct digest *key);

/* No model has both windows and recurrent state. */
static inline enum page_kind scheme_snapshot_kind(const struct scheme *scheme) {
    return scheme_has(scheme, PAGE_STATE) ? PAGE_STATE : PAGE_WINDOW;
}

/* The first block of those whose objects of that kind are the snapshot after so many. */
size_t scheme_snapshot_start(const struct scheme *scheme, size_t n_blocks);
