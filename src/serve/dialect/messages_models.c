/* /v1/models for Anthropic's clients. */
#include "base/json.h"
#include "serve/dialect/dialect.h"

#include <stdlib.h>
#include <time.h>

static json_t *rewrite_model(const json_t *model) {
    time_t created = (time_t)json_integer_value(json_member(model, "created"));
    char date[32] = "";
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&created, &(struct tm){0}));
    json_t *id = json_member(model, "id"), *context = json_member(model, "max_model_len");
    return json_pack("{sssOsOsssssO?sO?}", "type", "model", "id", id, "display_name", id,
                     "created_at", date, "lifecycle", "active", "max_input_tokens", context,
                     "max_tokens", context);
}

static json_t *rewrite_list(const json_t *models) {
    size_t n = json_array_size(models);
    json_t *data = json_array();
    for (size_t i = 0; i < n; i++) {
        if (json_array_append_new(data, rewrite_model(json_array_get(models, i))) != 0) {
            json_decref(data);
            return NULL;
        }
    }
    return json_pack("{sosbsO?sO?}", "data", data, "has_more", false, "first_id",
                     json_member(json_array_get(models, 0), "id"), "last_id",
                     json_member(json_array_get(models, n - 1), "id"));
}

void messages_rewrite_models(struct buf *json) {
    json_t *ours = json_parse_or_null(json->data, json->size);
    const json_t *models = json_member(ours, "data");
    json_t *theirs = models ? rewrite_list(models) : rewrite_model(ours);
    char *text = json_to_text(theirs, JSON_COMPACT);
    buf_truncate(json, 0);
    buf_puts(json, text ? text : "");
    json->failed |= !text;
    free(text);
    json_decref(theirs);
    json_decref(ours);
}
