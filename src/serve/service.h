/* service: a model as the API shows it. It borrows the engine and the options' strings, and any
 * thread may use it. */
#pragma once

#include "base/permits.h"
#include "serve/fault.h"
#include "serve/metrics.h"

#include <pthread.h>
#include <stdatomic.h>

struct service_options {
    const char *model_name;
    isotile_chat_options chat; /* with its size */
    const char *tool_format;   /* NULL: that of the template */
    const char *pooling;       /* for requests that name none; NULL: the model's own */
    isotile_sampling defaults; /* from isotile_sampling_init */
};

enum {
    SERVICE_FINGERPRINT_BYTES = 16,
    SERVICE_COMPILERS = 8 /* grammars at once, which bounds the memory of large ones */
};

/* What one version of its weights is known by. */
struct service_edition {
    uint64_t version;
    char fingerprint[2 * SERVICE_FINGERPRINT_BYTES + 1];
    /* Servers with the same identity give the same reply to any request. It covers the defaults. */
    char identity[2 * SERVICE_FINGERPRINT_BYTES + 1];
    const char *store_namespace; /* NULL without a store */
};

struct service {
    struct service_options options;
    isotile_engine *engine;
    const isotile_tokenizer *tokenizer;
    isotile_engine_info info; /* as it was loaded */
    char defaults[2 * SERVICE_FINGERPRINT_BYTES + 1];
    struct metrics metrics;
    struct permits compilers;
    _Atomic size_t n_places; /* taken in its queue */
    /* Set it, while holding the model, if unloading would lose something. */
    atomic_bool is_pinned;
    pthread_mutex_t pinning;
    atomic_bool is_paused; /* these three are those of turnstile.h */
    _Atomic size_t n_updates, n_inside;
};

isotile_status service_init(struct service *service, isotile_engine *engine,
                            const struct service_options *options, isotile_error *err);

/* Accepts a zeroed struct. */
void service_free(struct service *service);

/* As of now. */
struct service_edition service_edition(const struct service *service);

/* For a request that has given a token: ISOTILE_ERR_ABORTED if that is from other weights. */
isotile_status service_check_version(const struct service_edition *edition,
                                     const isotile_request *request, isotile_error *err);

/* `hash` has room for the service's `defaults`. */
void service_hash_defaults(const isotile_sampling *defaults, char *hash);

/* Appends the members of the model's entry in the list of models that only a loaded one has. */
void service_write_facts(const struct service *service, struct buf *out);
