/* pooling: what a model's files say of how its last hidden states become one embedding. */
#pragma once

#include "formats/gguf.h"

enum pooling_mode {
    POOLING_NONE,
    POOLING_LAST,
    POOLING_MEAN
};

/* A zeroed struct is that of a plain language model. */
struct pooling {
    enum pooling_mode mode;
    bool keeps_length;          /* the embedding is not scaled to length 1 */
    bool is_chat, begins_reply; /* a text is rendered as a user's message; and the turn after it */
    bool is_stated; /* and not just supposed of a model that was saved without its head */
};

/* "last" or "mean"; NULL for none. */
const char *pooling_name(enum pooling_mode mode);
isotile_status pooling_parse(const char *name, enum pooling_mode *mode, isotile_error *err);

/* These refuse what would need more than a causal model, one of our modes and a norm. The first
 * reads the files of sentence-transformers. */
isotile_status pooling_from_folder(const char *folder, struct pooling *pooling, isotile_error *err);
isotile_status pooling_from_gguf(const struct gguf *gguf, struct pooling *pooling,
                                 isotile_error *err);
