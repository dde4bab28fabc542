#include "serve/status.h"

#include "base/hash.h"
#include "base/json.h"
#include "base/json_out.h"
#include "serve/turnstile.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* What a router is told of the caches of models that come and go. */
enum {
    USUAL_BLOCK_TOKENS = 32,
    USUAL_CACHE_BLOCKS = 4096
};

static const double unmeasured_credit = 0.75, least_credit = 0.01;

/* A full store still has its blocks. */
static double store_credit(const struct service *service, const isotile_engine_stats *stats) {
    isotile_status state = isotile_engine_check_store(service->engine, NULL);
    if (!service->info.store_namespace || (state != ISOTILE_OK && state != ISOTILE_ERR_IO))
        return 0;
    if (stats->n_store_found_tokens == 0 || stats->prefill_microseconds == 0)
        return unmeasured_credit;
    double fetch = (double)stats->store_read_microseconds / (double)stats->n_store_found_tokens;
    double compute = (double)stats->prefill_microseconds / (double)stats->n_prefill_rows;
    return fmax(least_credit, 1 - fetch / compute);
}

/* A router would take requests that a pause has stopped for a hang. */
static uint64_t count_running(const struct service *service, const isotile_engine_stats *stats) {
    return isotile_engine_is_paused(service->engine) ? 0 : stats->n_running;
}

static void write_resident(const struct service *service, struct buf *out) {
    const isotile_engine_info *info = &service->info;
    struct service_edition edition = service_edition(service);
    isotile_engine_stats stats = {.size = sizeof stats};
    isotile_engine_get_stats(service->engine, &stats);
    json_out_string(out, "identity", edition.identity);
    json_out_string(out, "fingerprint", edition.fingerprint);
    json_out_string(out, "defaults", service->defaults);
    json_out_string(out, "model", service->options.model_name);
    json_out_string(out, "store_namespace", edition.store_namespace ? edition.store_namespace : "");
    json_out_real(out, "store_credit", store_credit(service, &stats));
    json_out_count(out, "context", info->context);
    json_out_count(out, "block_tokens", info->block_tokens);
    json_out_count(out, "cache_blocks", info->n_cache_blocks);
    json_out_count(out, "steps", stats.n_steps);
    json_out_count(out, "running", count_running(service, &stats));
    json_out_raw(out, "shut", turnstile_is_shut(service) ? "true" : "false");
}

static void write_on_demand(struct shelf *shelf, struct buf *out) {
    const struct shelf_options *options = shelf_options(shelf);
    uint64_t n_steps = 0, n_running = 0;
    struct buf names = {0};
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add_field(&hasher, options->settings, strlen(options->settings));
    for (size_t i = 0; i < options->n_models; i++) {
        hasher_add_field(&hasher, options->names[i], strlen(options->names[i]));
        buf_printf(&names, "%s%s", i ? ", " : "", options->names[i]);
        isotile_engine_stats stats = {.size = sizeof stats};
        struct hold hold;
        if (shelf_look(shelf, i, &hold)) {
            isotile_engine_get_stats(hold.service->engine, &stats);
            n_steps += stats.n_steps;
            n_running += count_running(hold.service, &stats);
        }
        shelf_release(shelf, &hold);
    }
    char identity[2 * SERVICE_FINGERPRINT_BYTES + 1];
    hex_encode(hasher_finish(&hasher).bytes, SERVICE_FINGERPRINT_BYTES, identity);
    json_out_raw(out, "on_demand", "true");
    json_out_string(out, "identity", identity);
    json_out_string(out, "fingerprint", "that of each model");
    json_out_string(out, "defaults", options->settings);
    json_out_move_text(out, "model", &names);
    json_out_count(out, "block_tokens", USUAL_BLOCK_TOKENS);
    json_out_count(out, "cache_blocks", USUAL_CACHE_BLOCKS);
    json_out_count(out, "steps", n_steps);
    json_out_count(out, "running", n_running);
    buf_free(&names);
}

void status_write(struct shelf *shelf, struct buf *out) {
    buf_putc(out, '{');
    json_out_count(out, "protocol", STATUS_PROTOCOL);
    json_out_string(out, "boot", shelf_birth(shelf)->boot);
    if (shelf_options(shelf)->resident)
        write_resident(shelf_options(shelf)->resident, out);
    else
        write_on_demand(shelf, out);
    buf_putc(out, '}');
}

#define TEXT(field)                                                                                \
    { #field, status->field, sizeof status->field }

bool status_parse(const char *text, size_t n_bytes, struct status *status) {
    json_t *json = json_parse_or_null(text, n_bytes);
    const struct {
        const char *key;
        char *text;
        size_t n_bytes;
    } texts[] = {TEXT(identity), TEXT(boot),  TEXT(fingerprint),
                 TEXT(defaults), TEXT(model), TEXT(store_namespace)};
    const struct {
        const char *key;
        uint64_t *value;
    } counts[] = {{"context", &status->context},
                  {"block_tokens", &status->block_tokens},
                  {"cache_blocks", &status->n_cache_blocks},
                  {"steps", &status->n_steps},
                  {"running", &status->n_running}};
    bool is_sound = json_integer_value(json_member(json, "protocol")) == STATUS_PROTOCOL;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *value = json_string_value(json_member(json, texts[i].key));
        snprintf(texts[i].text, texts[i].n_bytes, "%s", value ? value : "");
    }
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        *counts[i].value = (uint64_t)json_integer_value(json_member(json, counts[i].key));
    status->store_credit = fmin(1, fmax(0, json_number_value(json_member(json, "store_credit"))));
    status->is_on_demand = json_is_true(json_member(json, "on_demand"));
    status->is_shut = json_is_true(json_member(json, "shut"));
    json_decref(json);
    return is_sound && status->identity[0] && status->block_tokens > 0 &&
           status->block_tokens <= UINT16_MAX;
}
