/* handles: what stands behind the public header's opaque types, and the steps that its functions
 * share. Private to this layer. */
#pragma once

#include "chat/chat.h"
#include "engine/engine.h"

struct isotile_tokenizer {
    struct tokenizer *text;
    struct chat_template *chat;
    pthread_mutex_t trie_lock;
    struct trie *trie; /* NULL until a grammar needs it */
};

enum {
    FINGERPRINT_BYTES = 16
};

/* What one version of the weights is known by. It lasts as long as its engine. */
struct edition {
    struct edition *earlier;
    uint64_t version;
    char fingerprint[2 * FINGERPRINT_BYTES + 1]; /* the first is empty until it is asked for */
    char store_namespace[2 * DIGEST_BYTES + 1];
};

struct isotile_engine {
    struct engine *core;
    isotile_tokenizer *tokenizer;
    pthread_mutex_t fingerprint_lock, update_lock;
    struct edition first;
    _Atomic(struct edition *) edition; /* the newest */
};

/* Makes it that of the present weights, without its fingerprint. The second adds that. */
void api_begin_edition(const isotile_engine *engine, struct edition *edition);
isotile_status api_name_edition(const isotile_engine *engine, struct edition *edition,
                                isotile_error *err);

/* Lays a caller's struct, which starts with its size and may be NULL, over `ours`, which holds the
 * defaults. A struct from a newer header is accepted as long as its further fields are zero. */
isotile_status api_read_struct(void *ours, size_t our_size, const void *theirs, isotile_error *err);

/* Refuses the flags of a newer header. */
isotile_status api_check_flags(uint64_t flags, uint64_t known, isotile_error *err);

/* Copies as much as the caller's struct has room for, leaving its size as it is. */
void api_write_struct(void *theirs, const void *ours, size_t our_size);

/* The local path of a model argument. The caller frees it. */
isotile_status api_locate(const char *model, const isotile_hub_options *hub, bool needs_weights,
                          char **path, isotile_error *err);

isotile_status api_locate_adapter(const char *adapter, const isotile_hub_options *hub, char **path,
                                  isotile_error *err);

/* From a GGUF file's metadata if there is any, else from a folder. */
isotile_status api_load_tokenizer(const struct gguf *gguf, const char *folder,
                                  isotile_tokenizer **tokenizer, isotile_error *err);

/* Where a reply to the prompt begins in a grammar, which may be NULL. */
isotile_status api_grammar_start(const isotile_tokenizer *tokenizer, const isotile_grammar *grammar,
                                 const int32_t *prompt, size_t n_prompt,
                                 struct grammar_start *start, isotile_error *err);

static inline struct collectives *api_job(isotile_ranks *ranks) {
    return (struct collectives *)ranks;
}

static inline struct model_options api_model_options(const isotile_engine_options *options) {
    return (struct model_options){options->weights, options->fp8_scales,
                                  .context = options->context};
}

/* An engine's parts, before its weights are loaded. A zeroed struct has none. */
struct engine_parts {
    isotile_engine_options options;
    struct device *device;
    struct model *model;
    isotile_tokenizer *tokenizer;
    struct drafter *drafter; /* NULL if none is asked for */
};

/* Adds the drafter that the options name to the other parts. */
isotile_status api_open_drafter(struct engine_parts *parts, isotile_error *err);

/* Close the parts whether or not this succeeds. */
isotile_status api_open_parts(const char *model, const isotile_engine_options *options,
                              struct engine_parts *parts, isotile_error *err);
void api_close_parts(struct engine_parts *parts);
