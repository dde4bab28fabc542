#include "serve/shelf.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double memory_check_seconds = 1;

struct slot {
    struct service *service; /* NULL unless it is loaded */
    size_t n_holds;
    double last_used;
    struct model_report report;
};

struct shelf {
    struct shelf_options options;
    struct shelf_birth birth;
    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_changed;
    pthread_t thread;
    bool has_thread, is_stopping;
    struct hold *queue;
    const struct slot *leaving; /* it takes no new uses */
    size_t n_loaded;
    double next_check;   /* of the machine's memory */
    struct slot slots[]; /* and one more, for the replies that concern no model */
};

/* ---- Holds ---- */

static bool grant(struct shelf *shelf, struct hold *hold) {
    struct slot *slot = &shelf->slots[hold->model];
    if (!slot->service || (hold->is_use && slot == shelf->leaving))
        return false;
    hold->service = slot->service;
    slot->n_holds++;
    if (hold->is_use)
        slot->last_used = clock_seconds();
    return true;
}

static void unqueue(struct shelf *shelf, struct hold **link) {
    struct hold *hold = *link;
    *link = hold->next;
    hold->is_waiting = false;
    shelf->slots[hold->model].report.n_waiting--;
}

/* Ends the waits for the models that are there, and for `failed`, which may be NULL. */
static void answer_queue(struct shelf *shelf, const struct slot *failed) {
    for (struct hold **link = &shelf->queue, *hold; (hold = *link);) {
        if (&shelf->slots[hold->model] == failed) {
            const isotile_error *err = &failed->report.failure;
            (void)fault_set(
                hold->fault,
                err->status == ISOTILE_ERR_MEMORY ? HTTP_UNAVAILABLE : HTTP_SERVER_ERROR, "model",
                "model_load_failed", "the model \"%.100s\" cannot be loaded: %.860s",
                shelf->options.names[hold->model], err->message);
        } else if (!grant(shelf, hold)) {
            link = &hold->next;
            continue;
        }
        unqueue(shelf, link);
        doorbell_ring(hold->doorbell);
    }
}

static bool take(struct shelf *shelf, size_t model, bool is_use, struct hold *hold) {
    *hold = (struct hold){.model = model, .is_use = is_use};
    pthread_mutex_lock(&shelf->lock);
    bool is_granted = grant(shelf, hold);
    pthread_mutex_unlock(&shelf->lock);
    return is_granted;
}

bool shelf_try(struct shelf *shelf, size_t model, struct hold *hold) {
    return take(shelf, model, true, hold);
}

bool shelf_look(struct shelf *shelf, size_t model, struct hold *hold) {
    return take(shelf, model, false, hold);
}

void shelf_await(struct shelf *shelf, size_t model, struct hold *hold, struct doorbell doorbell,
                 struct fault *fault) {
    *hold = (struct hold){
        .model = model, .is_waiting = true, .is_use = true, .doorbell = doorbell, .fault = fault};
    pthread_mutex_lock(&shelf->lock);
    struct hold **end = &shelf->queue;
    while (*end)
        end = &(*end)->next;
    *end = hold;
    shelf->slots[model].report.n_waiting++;
    answer_queue(shelf, NULL);
    pthread_cond_signal(&shelf->has_changed);
    pthread_mutex_unlock(&shelf->lock);
}

void shelf_release(struct shelf *shelf, struct hold *hold) {
    pthread_mutex_lock(&shelf->lock);
    struct slot *slot = &shelf->slots[hold->model];
    for (struct hold **link = &shelf->queue; hold->is_waiting;)
        if (*link == hold)
            unqueue(shelf, link);
        else
            link = &(*link)->next;
    slot->n_holds -= hold->service != NULL;
    if (hold->service && hold->is_use && slot != shelf->leaving)
        slot->last_used = clock_seconds();
    hold->service = NULL;
    pthread_cond_signal(&shelf->has_changed);
    pthread_mutex_unlock(&shelf->lock);
}

/* ---- The thread ----
 * These have the lock, and give it up while they wait or call the loader. */

static void unload(struct shelf *shelf, struct slot *slot, const char *reason) {
    const struct shelf_loader *loader = &shelf->options.loader;
    slot->service = NULL;
    slot->report.state = "unloaded";
    shelf->n_loaded--;
    pthread_mutex_unlock(&shelf->lock);
    loader->close(loader->context, (size_t)(slot - shelf->slots), reason);
    pthread_mutex_lock(&shelf->lock);
}

/* The least recently used of the idle models, or else of the busy ones. */
static struct slot *choose_victim(struct shelf *shelf) {
    struct slot *best = NULL;
    for (struct slot *slot = shelf->slots; slot < shelf->slots + shelf->options.n_models; slot++) {
        if (!slot->service || slot->service->is_pinned)
            continue;
        bool is_like_best = best && !slot->n_holds == !best->n_holds;
        if (!best || (is_like_best ? slot->last_used < best->last_used : !slot->n_holds))
            best = slot;
    }
    return best;
}

static bool is_wanted(const struct shelf *shelf, const struct slot *slot) {
    return slot->report.n_waiting > 0 && !shelf->is_stopping;
}

/* Unloads one model. Returns false if none can go, or if nobody waits for the room any more. */
static bool make_room(struct shelf *shelf, const struct slot *wanted) {
    struct slot *victim;
    while ((victim = is_wanted(shelf, wanted) ? choose_victim(shelf) : NULL) && victim->n_holds) {
        shelf->leaving = victim;
        answer_queue(shelf, NULL);
        pthread_cond_wait(&shelf->has_changed, &shelf->lock);
    }
    shelf->leaving = NULL;
    if (victim)
        victim->service = NULL;
    answer_queue(shelf, NULL);
    if (victim)
        unload(shelf, victim, "to make room");
    return victim;
}

static isotile_status open_model(struct shelf *shelf, size_t model, isotile_error *err) {
    const struct shelf_loader *loader = &shelf->options.loader;
    if (shelf->n_loaded > 0 && shelf->n_loaded == shelf->options.most_loaded)
        return error_set(err, ISOTILE_ERR_MEMORY,
                         "--max-models is %zu, and no loaded model can be unloaded; one that is "
                         "paused or has new weights stays",
                         shelf->n_loaded);
    struct service *service = NULL;
    pthread_mutex_unlock(&shelf->lock);
    isotile_status status = loader->open(loader->context, model, &service, err);
    pthread_mutex_lock(&shelf->lock);
    TRY(status);
    shelf->slots[model].service = service;
    shelf->slots[model].last_used = clock_seconds();
    shelf->n_loaded++;
    return ISOTILE_OK;
}

static void load(struct shelf *shelf, size_t model) {
    const struct shelf_loader *loader = &shelf->options.loader;
    struct slot *slot = &shelf->slots[model];
    isotile_error err = {0};
    slot->report.state = "loading";
    pthread_mutex_unlock(&shelf->lock);
    isotile_status status = loader->prepare(loader->context, model, &err);
    pthread_mutex_lock(&shelf->lock);
    if (status == ISOTILE_OK)
        while ((status = open_model(shelf, model, &err)) == ISOTILE_ERR_MEMORY &&
               make_room(shelf, slot))
            continue;
    bool has_failed =
        status != ISOTILE_OK && (status != ISOTILE_ERR_MEMORY || is_wanted(shelf, slot));
    slot->report.state = has_failed ? "failed" : slot->service ? "loaded" : "unloaded";
    slot->report.failure = has_failed ? err : (isotile_error){0};
    slot->report.n_loads += status == ISOTILE_OK;
    slot->report.n_failures += has_failed;
    answer_queue(shelf, has_failed ? slot : NULL);
    if (!has_failed)
        return;
    pthread_mutex_unlock(&shelf->lock);
    loader->fail(loader->context, model, &err);
    pthread_mutex_lock(&shelf->lock);
}

/* Unloads a model that has been idle for long enough, or whose memory is needed elsewhere, or else
 * waits for news. */
static void rest(struct shelf *shelf) {
    const struct shelf_options *options = &shelf->options;
    struct slot *oldest = choose_victim(shelf);
    if (!oldest || oldest->n_holds) {
        pthread_cond_wait(&shelf->has_changed, &shelf->lock);
        return;
    }
    double now = clock_seconds();
    double due =
        options->unload_seconds > 0 ? oldest->last_used + options->unload_seconds : INFINITY;
    if (now >= due) {
        unload(shelf, oldest, "as it was idle");
    } else if (now >= shelf->next_check) {
        shelf->next_check = now + memory_check_seconds;
        if (options->loader.is_memory_short(options->loader.context))
            unload(shelf, oldest, "as the machine is short of memory");
    } else {
        system_wait_until(&shelf->has_changed, &shelf->lock, fmin(due, shelf->next_check));
    }
}

static void *keep(void *argument) {
    struct shelf *shelf = argument;
    system_name_thread("shelf");
    pthread_mutex_lock(&shelf->lock);
    while (!shelf->is_stopping)
        if (shelf->queue)
            load(shelf, shelf->queue->model);
        else
            rest(shelf);
    pthread_mutex_unlock(&shelf->lock);
    return NULL;
}

/* ---- The shelf ---- */

isotile_status shelf_create(const struct shelf_options *options, struct shelf **out,
                            isotile_error *err) {
    struct shelf *shelf = calloc(1, sizeof *shelf + (options->n_models + 1) * sizeof *shelf->slots);
    if (!shelf)
        return error_no_memory(err);
    shelf->options = *options;
    shelf->birth.created = time(NULL);
    hex_random(SERVICE_FINGERPRINT_BYTES, shelf->birth.boot);
    pthread_mutex_init(&shelf->lock, NULL);
    system_init_condition(&shelf->has_changed);
    for (size_t i = 0; i < options->n_models; i++)
        shelf->slots[i].report.state = "unloaded";
    if (options->resident)
        shelf->slots[0] =
            (struct slot){options->resident, .report = {.state = "loaded", .n_loads = 1}};
    *out = shelf;
    return ISOTILE_OK;
}

isotile_status shelf_start(struct shelf *shelf, isotile_error *err) {
    if (shelf->options.resident)
        return ISOTILE_OK;
    shelf->has_thread = system_start_thread(&shelf->thread, keep, shelf, NULL) == ISOTILE_OK;
    return shelf->has_thread ? ISOTILE_OK
                             : error_set(err, ISOTILE_ERR_MEMORY,
                                         "out of memory or threads, so another cannot start");
}

void shelf_destroy(struct shelf *shelf) {
    if (!shelf)
        return;
    const struct shelf_loader *loader = &shelf->options.loader;
    pthread_mutex_lock(&shelf->lock);
    shelf->is_stopping = true;
    pthread_cond_signal(&shelf->has_changed);
    pthread_mutex_unlock(&shelf->lock);
    if (shelf->has_thread)
        pthread_join(shelf->thread, NULL);
    for (size_t i = 0; !shelf->options.resident && i < shelf->options.n_models; i++)
        if (shelf->slots[i].service)
            loader->close(loader->context, i, "as the server stops");
    pthread_cond_destroy(&shelf->has_changed);
    pthread_mutex_destroy(&shelf->lock);
    free(shelf);
}

const struct shelf_options *shelf_options(const struct shelf *shelf) {
    return &shelf->options;
}

const struct shelf_birth *shelf_birth(const struct shelf *shelf) {
    return &shelf->birth;
}

bool shelf_find(const struct shelf *shelf, const char *name, size_t *model, struct fault *fault) {
    const struct shelf_options *options = &shelf->options;
    bool is_named = name && name[0];
    for (*model = 0; *model < options->n_models; ++*model)
        if (is_named ? strcmp(name, options->names[*model]) == 0 : options->n_models == 1)
            return true;
    struct buf offer = {0};
    for (size_t i = 0; i < options->n_models; i++) {
        const char *separator = i + 1 < options->n_models ? ", " : " or ";
        buf_printf(&offer, "%s\"%s\"", i ? separator : "", options->names[i]);
    }
    const char *names = offer.failed ? "one of /v1/models" : offer.data;
    if (is_named)
        (void)fault_set(fault, HTTP_NOT_FOUND, "model", "model_not_found",
                        "there is no model \"%.200s\" here; ask for %.700s%s", name, names,
                        options->n_models == 1 ? ", or leave `model` out" : "");
    else
        (void)fault_set(fault, HTTP_BAD_REQUEST, "model", "missing_required_parameter",
                        "this server has several models; set `model`, or NAME in a URL that begins "
                        "/models/NAME, to %.900s",
                        names);
    buf_free(&offer);
    return false;
}

void shelf_report(struct shelf *shelf, size_t model, struct model_report *report) {
    pthread_mutex_lock(&shelf->lock);
    *report = shelf->slots[model].report;
    pthread_mutex_unlock(&shelf->lock);
}

void shelf_count_reply(struct shelf *shelf, size_t model, enum http_status status) {
    pthread_mutex_lock(&shelf->lock);
    shelf->slots[model].report.n_replies[status % N_HTTP_STATUSES]++;
    pthread_mutex_unlock(&shelf->lock);
}
