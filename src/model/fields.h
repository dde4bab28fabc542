/* fields: typed and range-checked reading of settings from a JSON object, and the steps that the
 * two readers of a config share. The first problem is kept and later reads give their defaults, so
 * a reader checks `status` once. */
#pragma once

#include "base/json.h"
#include "model/config.h"

struct fields {
    const char *where;  /* the file, for messages */
    const char *prefix; /* of every key; may be NULL */
    isotile_status status;
    isotile_error *err;
};

#define FIELD_REQUIRED SIZE_MAX

/* Absent and null give the default. */
size_t fields_size(struct fields *fields, const json_t *object, const char *key, size_t fallback,
                   size_t lowest, size_t highest);
double fields_number(struct fields *fields, const json_t *object, const char *key, double fallback,
                     double lowest, double highest);
bool fields_bool(struct fields *fields, const json_t *object, const char *key, bool fallback);
const char *fields_string(struct fields *fields, const json_t *object, const char *key,
                          const char *fallback);

/* Records "<file>: <problem>". */
void fields_fail(struct fields *fields, isotile_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The keys are those of temperature, top-k, top-p, min-p and the three penalties. */
void config_read_sampling(struct fields *fields, const json_t *object, const char *const keys[7],
                          struct sampling_defaults *sampling);

void config_require_causal(struct fields *fields, bool is_causal);

/* Checks that the sizes agree, and gives each layer the architecture's defaults. */
void config_finish_shape(struct fields *fields, struct model_config *config);

/* All of a Llama-like config.json but its architecture, which `config` has already. */
void config_read_llama(struct fields *fields, const json_t *json, struct model_config *config);
