/* shelf: the models that a server's operator has named. A request can find only these.
 *
 * A request holds its model for as long as it runs, and a model that is held or pinned is never
 * unloaded. One that is not loaded is loaded by the shelf's thread, in the order of asking, while
 * the others go on serving. To make room, the least recently used idle model goes. If none is idle,
 * the least recently used one takes no new holds until it is, so nobody waits for ever.
 *
 * Any thread may call these functions. */
#pragma once

#include "base/doorbell.h"
#include "serve/service.h"

/* The shelf calls these on its thread, one at a time, and `close` also when it is destroyed. */
struct shelf_loader {
    void *context;
    /* Fails if unloading other models would be of no use. */
    isotile_status (*prepare)(void *context, size_t model, isotile_error *err);
    /* ISOTILE_ERR_MEMORY asks for room. */
    isotile_status (*open)(void *context, size_t model, struct service **service,
                           isotile_error *err);
    void (*close)(void *context, size_t model, const char *reason);
    void (*fail)(void *context, size_t model, const isotile_error *err);
    bool (*is_memory_short)(void *context); /* it must be quick */
};

/* The shelf borrows all that they point to. */
struct shelf_options {
    const char *const *names;
    size_t n_models;
    struct service *resident; /* the only model, which stays loaded; or NULL, with a loader */
    struct shelf_loader loader;
    size_t most_loaded;    /* 0: as many as fit */
    double unload_seconds; /* of idleness; 0: never */
    const char *settings;  /* with a loader, a hash of what else decides the models' replies */
};

struct shelf;

/* A zeroed struct holds nothing. It must not move while it waits. */
struct hold {
    struct service *service; /* NULL until the hold is granted */
    size_t model;
    bool is_waiting, is_use;
    struct doorbell doorbell;
    struct fault *fault;
    struct hold *next;
};

isotile_status shelf_create(const struct shelf_options *options, struct shelf **shelf,
                            isotile_error *err);

/* Starts the thread, if there is a loader. Until then, holds wait. */
isotile_status shelf_start(struct shelf *shelf, isotile_error *err);

/* Waits for a load that is under way, and unloads all. No hold may be left. Accepts NULL. */
void shelf_destroy(struct shelf *shelf);

const struct shelf_options *shelf_options(const struct shelf *shelf);

/* A name that is NULL or empty stands for the only model. */
bool shelf_find(const struct shelf *shelf, const char *name, size_t *model, struct fault *fault);

/* These grant the hold at once, or return false. A look does not count as a use of the model. */
bool shelf_try(struct shelf *shelf, size_t model, struct hold *hold);
bool shelf_look(struct shelf *shelf, size_t model, struct hold *hold);

/* Queues the hold. The doorbell rings once it is granted or the fault is set. Read
 * neither before that, or else before the hold is released. */
void shelf_await(struct shelf *shelf, size_t model, struct hold *hold, struct doorbell doorbell,
                 struct fault *fault);

/* Also ends a wait. */
void shelf_release(struct shelf *shelf, struct hold *hold);

struct model_report {
    const char *state;     /* "unloaded", "loading", "loaded" or "failed" */
    isotile_error failure; /* of the last load */
    uint64_t n_loads, n_failures, n_waiting;
    uint64_t n_replies[N_HTTP_STATUSES];
};

/* For these two, the model `n_models` stands for none. */
void shelf_report(struct shelf *shelf, size_t model, struct model_report *report);
void shelf_count_reply(struct shelf *shelf, size_t model, enum http_status status);

/* What the shelf has for as long as it lives. */
struct shelf_birth {
    int64_t created;
    char boot[2 * SERVICE_FINGERPRINT_BYTES + 1]; /* random */
};

const struct shelf_birth *shelf_birth(const struct shelf *shelf);
