/* The public functions on fingerprints, and the editions that hold them. */
#include "api/handles.h"

#include "base/fpenv.h"

#include <inttypes.h>

void api_begin_edition(const isotile_engine *engine, struct edition *edition) {
    const struct porter *porter = engine->core->porter;
    edition->version = engine->core->version;
    if (porter)
        memcpy(edition->store_namespace, porter->scheme.space_text,
               sizeof edition->store_namespace);
}

isotile_status api_name_edition(const isotile_engine *engine, struct edition *edition,
                                isotile_error *err) {
    struct hasher hasher;
    hasher_init(&hasher);
    fpenv callers = fpenv_enter();
    isotile_status status = engine_hash(engine->core, &hasher, err);
    fpenv_leave(callers);
    TRY(status);
    tokenizer_hash(engine->tokenizer->text, &hasher);
    chat_template_hash(engine->tokenizer->chat, &hasher);
    hex_encode(hasher_finish(&hasher).bytes, FINGERPRINT_BYTES, edition->fingerprint);
    return ISOTILE_OK;
}

/* An update names the edition before it, so only the newest can lack its fingerprint. */
isotile_status isotile_engine_fingerprint_of(isotile_engine *engine, uint64_t version,
                                             const char **fingerprint, isotile_error *err) {
    *fingerprint = "";
    struct edition *edition = engine->edition;
    while (edition && edition->version != version)
        edition = edition->earlier;
    if (!edition)
        return error_set(err, ISOTILE_ERR_INVALID, "the weights have had no version %" PRIu64,
                         version);
    *fingerprint = edition->fingerprint;
    pthread_mutex_lock(&engine->fingerprint_lock);
    isotile_status status =
        edition->fingerprint[0] ? ISOTILE_OK : api_name_edition(engine, edition, err);
    pthread_mutex_unlock(&engine->fingerprint_lock);
    return status;
}

isotile_status isotile_engine_fingerprint(isotile_engine *engine, const char **fingerprint,
                                          isotile_error *err) {
    const struct edition *edition = engine->edition;
    return isotile_engine_fingerprint_of(engine, edition->version, fingerprint, err);
}
