/* The public functions that pause an engine and replace its weights. */
#include "api/handles.h"

#include "api/update_source.h"
#include "base/fpenv.h"

#include <stdlib.h>

isotile_status isotile_engine_pause(isotile_engine *engine, isotile_pause_mode mode,
                                    isotile_error *err) {
    if ((unsigned)mode > ISOTILE_PAUSE_KEEP)
        return error_set(err, ISOTILE_ERR_INVALID, "a pause has no mode %d", (int)mode);
    if (!engine->core->driver.has_started)
        return error_set(err, ISOTILE_ERR_INVALID, "only rank 0 can pause");
    gate_pause(&engine->core->gate, mode);
    return ISOTILE_OK;
}

void isotile_engine_resume(isotile_engine *engine) {
    if (engine->core->driver.has_started)
        gate_resume(&engine->core->gate);
}

bool isotile_engine_is_paused(const isotile_engine *engine) {
    return engine->core->gate.is_paused;
}

/* Takes over the revision. The new edition is there before any request can have its version. */
static isotile_status apply(isotile_engine *engine, struct revision *revision, isotile_error *err) {
    struct engine *core = engine->core;
    struct edition *edition = calloc(1, sizeof *edition);
    const char *old_fingerprint;
    isotile_status status =
        edition ? isotile_engine_fingerprint(engine, &old_fingerprint, err) : error_no_memory(err);
    if (status != ISOTILE_OK) {
        revision_close(revision);
        free(edition);
        return status;
    }
    gate_lock(&core->gate);
    status = engine_revise(core, revision, err);
    edition->earlier = engine->edition;
    api_begin_edition(engine, edition);
    if (edition->version != edition->earlier->version)
        engine->edition = edition;
    else
        free(edition);
    gate_unlock(&core->gate);
    return status;
}

/* The readers of files advise a new download, which is no way out for a trainer. */
static void tell_that_weights_stay(isotile_error *err) {
    isotile_error cause = *err;
    char *advice = strstr(cause.message, "; download ");
    if (advice)
        *advice = 0;
    error_write(err, cause.status, "the weights stay as they were: %s", cause.message);
}

static isotile_status update_weights(isotile_engine *engine, const isotile_update *update,
                                     isotile_error *err) {
    struct update_source source = {0};
    struct revision *revision = NULL;
    uint64_t version = engine->core->version;
    isotile_status status = update_source_open(update, &source, err);
    if (status == ISOTILE_OK)
        status = revision_prepare(engine->core->model, &source.revision, &revision, err);
    if (status == ISOTILE_OK)
        status = apply(engine, revision, err);
    if (status != ISOTILE_OK && engine->core->version == version)
        tell_that_weights_stay(err);
    update_source_close(&source);
    return status;
}

isotile_status isotile_engine_update(isotile_engine *engine, const isotile_update *given,
                                     isotile_error *err) {
    isotile_error unread;
    err = err ? err : &unread;
    isotile_update update = {0};
    TRY(api_read_struct(&update, sizeof update, given, err));
    if (engine->core->n_ranks > 1)
        return error_set(err, ISOTILE_ERR_UNSUPPORTED,
                         "an engine of several ranks cannot replace its weights; start the ranks "
                         "again with the new ones");
    pthread_mutex_lock(&engine->update_lock);
    fpenv callers = fpenv_enter();
    isotile_status status = update_weights(engine, &update, err);
    fpenv_leave(callers);
    pthread_mutex_unlock(&engine->update_lock);
    return status;
}
