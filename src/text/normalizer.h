/* normalizer: the steps that rewrite text before it is split. A zeroed struct changes nothing.
 * It carries a fragment's `is_data` marks over to the bytes that each byte turns into. */
#pragma once

#include "text/fragment.h"
#include "text/normal_form.h"
#include "text/pattern.h"

enum normalizer_kind {
    NORMALIZE_FORM,
    NORMALIZE_LOWERCASE,
    NORMALIZE_STRIP,
    NORMALIZE_PREPEND,
    NORMALIZE_REPLACE
};

struct normalizer_step {
    enum normalizer_kind kind;
    unsigned form;           /* FORM: FORM_COMPOSE and FORM_COMPAT */
    bool left, right;        /* STRIP */
    bool only_at_start;      /* PREPEND: not after an added token */
    struct pattern *pattern; /* REPLACE */
    struct buf text;         /* PREPEND, REPLACE */
};

struct normalizer {
    struct normalizer_step *steps;
    size_t n_steps, capacity;
};

/* A zeroed struct is ready for use. */
struct normalizer_scratch {
    struct normalizer_output {
        struct buf text, is_data;
    } outputs[2];
    struct normal_form_scratch form;
};

/* Takes over what the step owns, also when it fails. */
isotile_status normalizer_add(struct normalizer *normalizer, struct normalizer_step step,
                              isotile_error *err);

/* Rewrites the fragment, which then lasts until the scratch is used again. */
isotile_status normalizer_apply(const struct normalizer *normalizer, struct fragment *fragment,
                                struct normalizer_scratch *scratch, struct matcher *matcher,
                                isotile_error *err);

void normalizer_hash(const struct normalizer *normalizer, struct hasher *hasher);
void normalizer_scratch_free(struct normalizer_scratch *scratch);
void normalizer_free(struct normalizer *normalizer);
