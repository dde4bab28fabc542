/* added: tokens that are found by their spelling before text is split, the leftmost first and the
 * longest among those. A zeroed struct is an empty set. Add the tokens, then call added_finish. */
#pragma once

#include "base/arena.h"
#include "text/fragment.h"
#include "text/vocab.h"

struct added_token {
    int32_t id;
    bool is_control;
    bool single_word;    /* only where no word character touches it */
    bool lstrip, rstrip; /* it swallows the white space before it, after it */
    bool normalized;     /* found in the normalized text */
    /* Though `normalized`, its own spelling is not put through the normalizer. */
    bool keep_spelling;
};

struct added_entry {
    struct added_token token;
    char *text;
    size_t n_bytes;
    size_t n_lead; /* bytes that the normalizer put before the token's own spelling */
};

struct added_set {
    struct added_entry *entries; /* sorted by text */
    size_t n_entries, capacity;
    struct arena texts;
    bool may_begin[256];
};

/* Copies the text, which is valid UTF-8 and not empty. */
isotile_status added_insert(struct added_set *set, struct added_token token, const char *text,
                            size_t n_bytes, size_t n_lead, isotile_error *err);
void added_finish(struct added_set *set);
void added_hash(const struct added_set *set, struct hasher *hasher);
void added_free(struct added_set *set);

/* A walk over a fragment. Set the first three fields and zero the rest. Control tokens count only
 * with `parse_control`, and only where they cover no data. */
struct added_scan {
    const struct added_set *set;
    struct fragment whole;
    bool parse_control;
    size_t at;        /* where the search goes on */
    size_t done;      /* where the text that is not yet handed out begins */
    size_t space_end; /* of the last run of white space that a token swallowed */
};

/* Gives the next token and the text before it, or NO_TOKEN and all the remaining text. */
int32_t added_next(struct added_scan *scan, struct fragment *before);
