#include "serve/service.h"

#include "base/hash.h"
#include "base/json_out.h"

#include <stdio.h>
#include <string.h>

/* Another template, effort, pooling or format of calls makes other replies of the same request, so
 * they are part of the fingerprint. */
static void set_fingerprint(const struct service *service, const char *engines,
                            struct service_edition *edition) {
    const char *source = service->options.chat.template_source;
    const char *format = service->options.tool_format;
    const char *effort = service->options.chat.reasoning_effort;
    const char *pooling = service->options.pooling;
    snprintf(edition->fingerprint, sizeof edition->fingerprint, "%s", engines);
    if (!source && !format && !effort && !pooling)
        return;
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add_field(&hasher, engines, strlen(engines));
    hasher_add_field(&hasher, source ? source : "", source ? strlen(source) : 0);
    if (format)
        hasher_add_field(&hasher, format, strlen(format));
    if (effort)
        hasher_add_field(&hasher, effort, strlen(effort));
    if (pooling)
        hasher_add_field(&hasher, pooling, strlen(pooling));
    hex_encode(hasher_finish(&hasher).bytes, SERVICE_FINGERPRINT_BYTES, edition->fingerprint);
}

void service_hash_defaults(const isotile_sampling *defaults, char *hash) {
    const isotile_sampling *s = defaults;
    const float reals[] = {
        s->temperature,      s->top_p, s->min_p, s->repetition_penalty, s->presence_penalty,
        s->frequency_penalty};
    const uint64_t counts[] = {s->max_tokens, s->has_seed, s->seed, s->ignore_eos,
                               (uint64_t)s->top_k};
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, reals, sizeof reals);
    hasher_add(&hasher, counts, sizeof counts);
    for (size_t i = 0; i < s->n_stop; i++)
        hasher_add_field(&hasher, s->stop[i], strlen(s->stop[i]));
    hex_encode(hasher_finish(&hasher).bytes, SERVICE_FINGERPRINT_BYTES, hash);
}

static void set_identity(const struct service *service, struct service_edition *edition) {
    const char *facts[] = {edition->fingerprint, service->defaults, service->options.model_name};
    struct hasher hasher;
    hasher_init(&hasher);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        hasher_add_field(&hasher, facts[i], strlen(facts[i]));
    hasher_add_u64(&hasher, service->info.context);
    hex_encode(hasher_finish(&hasher).bytes, SERVICE_FINGERPRINT_BYTES, edition->identity);
}

/* Only the first fingerprint reads files, and service_init has had that. */
struct service_edition service_edition(const struct service *service) {
    isotile_engine_info info = {.size = sizeof info};
    isotile_engine_get_info(service->engine, &info);
    struct service_edition edition = {info.weights_version,
                                      .store_namespace = info.store_namespace};
    const char *engines;
    isotile_engine_fingerprint_of(service->engine, edition.version, &engines, NULL);
    set_fingerprint(service, engines, &edition);
    set_identity(service, &edition);
    return edition;
}

isotile_status service_check_version(const struct service_edition *edition,
                                     const isotile_request *request, isotile_error *err) {
    if (isotile_request_version(request) == edition->version)
        return ISOTILE_OK;
    return error_set(err, ISOTILE_ERR_ABORTED,
                     "the request was aborted by an update of the weights");
}

isotile_status service_init(struct service *service, isotile_engine *engine,
                            const struct service_options *options, isotile_error *err) {
    const char *fingerprint;
    TRY(isotile_engine_fingerprint(engine, &fingerprint, err));
    *service = (struct service){.options = *options,
                                .engine = engine,
                                .tokenizer = isotile_engine_tokenizer(engine),
                                .info = {.size = sizeof service->info}};
    isotile_engine_get_info(engine, &service->info);
    service_hash_defaults(&options->defaults, service->defaults);
    pthread_mutex_init(&service->pinning, NULL);
    metrics_init(&service->metrics);
    permits_init(&service->compilers, SERVICE_COMPILERS);
    return ISOTILE_OK;
}

void service_free(struct service *service) {
    if (!service->engine)
        return;
    metrics_free(&service->metrics);
    pthread_mutex_destroy(&service->pinning);
    permits_destroy(&service->compilers);
}

void service_write_facts(const struct service *service, struct buf *out) {
    json_out_count(out, "max_model_len", service->info.context);
    json_out_string(out, "system_fingerprint", service_edition(service).fingerprint);
    const char *pooling =
        service->options.pooling ? service->options.pooling : service->info.pooling;
    if (pooling) {
        json_out_string(out, "pooling", pooling);
        json_out_count(out, "dimensions", service->info.width);
    }
}
