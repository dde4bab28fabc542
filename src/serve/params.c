#include "serve/params.h"

#include "base/digits.h"
#include "base/json_out.h"
#include "base/suggestion.h"
#include "serve/refusals.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_STOPS = 64,
    MAX_STOP_BYTES = 1024,
    MAX_STOP_TOKENS = 512,
    MAX_BIASES = 8192,
    MAX_UNKNOWN_BYTES = 200,
    GENERATING = ENDPOINT_CHAT | ENDPOINT_TEXT,
    RENDERING = ENDPOINT_CHAT | ENDPOINT_TOKENIZE,
    EVERYWHERE = GENERATING | ENDPOINT_TOKENIZE | ENDPOINT_DETOKENIZE | ENDPOINT_EMBED,
    INERT = 1 << 8 /* beside the endpoints: the member changes no output */
};

struct param;

/* One member on its way into the params. */
struct reading {
    const struct param *param;
    const json_t *value;
    void *field;
    struct params *params;
    size_t n_vocab;
    struct fault *fault;
};

struct param {
    const char *name;
    unsigned endpoints;
    bool (*read)(const struct reading *reading);
    size_t offset; /* in struct params; 0 if the value is only checked */
    double least, most;
};

static bool must_be(const struct reading *r, const char *wanted) {
    char *found = json_to_text(r->value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    if (!found)
        return fault_no_memory(r->fault);
    (void)fault_invalid(r->fault, r->param->name, "`%s` must be %s, but is %.60s", r->param->name,
                        wanted, found);
    free(found);
    return false;
}

static bool is_within(const json_t *value, double least, double most) {
    return json_is_number(value) && json_number_value(value) >= least &&
           json_number_value(value) <= most;
}

/* Some languages write every number as a float, so 3.0 is 3. */
static bool is_whole(const json_t *value, double least, double most) {
    return is_within(value, least, most) &&
           json_number_value(value) == floor(json_number_value(value));
}

static bool check_range(const struct reading *r, bool must_be_whole) {
    double least = r->param->least, most = r->param->most;
    if ((must_be_whole ? is_whole : is_within)(r->value, least, most))
        return true;
    char wanted[80];
    size_t n = (size_t)snprintf(wanted, sizeof wanted, "a %snumber", must_be_whole ? "whole " : "");
    if (!isinf(least))
        snprintf(wanted + n, sizeof wanted - n, isinf(most) ? " from %g up" : " from %g to %g",
                 least, most);
    return must_be(r, wanted);
}

/* ---- Plain types ---- */

static bool read_bool(const struct reading *r) {
    if (r->field)
        *(bool *)r->field = json_is_true(r->value);
    return json_is_boolean(r->value) || must_be(r, "true or false");
}

static bool read_count(const struct reading *r) {
    if (!check_range(r, true))
        return false;
    if (r->field)
        *(uint64_t *)r->field = (uint64_t)fmin(json_number_value(r->value), UINT32_MAX);
    return true;
}

static bool read_int32(const struct reading *r) {
    if (!check_range(r, true))
        return false;
    *(int32_t *)r->field = (int32_t)fmin(json_number_value(r->value), INT32_MAX);
    return true;
}

static bool read_float(const struct reading *r) {
    if (!check_range(r, false))
        return false;
    *(float *)r->field = (float)json_number_value(r->value);
    return true;
}

static bool read_string(const struct reading *r) {
    if (r->field)
        *(const char **)r->field = json_string_value(r->value);
    return json_is_c_string(r->value) || must_be(r, "a string without NUL");
}

static bool read_object(const struct reading *r) {
    return json_is_object(r->value) || must_be(r, "an object");
}

static bool read_array(const struct reading *r) {
    return json_is_array(r->value) || must_be(r, "an array");
}

/* For what is checked where it is used. */
static bool read_any(const struct reading *r) {
    if (r->field)
        *(const json_t **)r->field = r->value;
    return true;
}

/* ---- Members with rules of their own ---- */

static bool read_seed(const struct reading *r) {
    if (!json_is_integer(r->value) && !is_whole(r->value, -0x1p53, 0x1p53))
        return must_be(r, "a whole number of at most 64 bits");
    int64_t seed = json_is_integer(r->value) ? json_integer_value(r->value)
                                             : (int64_t)json_real_value(r->value);
    r->params->sampling.seed = (uint64_t)seed;
    r->params->sampling.has_seed = true;
    r->params->is_seed_negative = seed < 0;
    return true;
}

static bool read_text_logprobs(const struct reading *r) {
    r->params->logprobs = true;
    return read_int32(r);
}

static bool read_stop(const struct reading *r) {
    size_t n = json_is_array(r->value) ? json_array_size(r->value) : 1;
    if (n > MAX_STOPS)
        return fault_invalid(r->fault, "stop", "`stop` can have %d strings, not %zu", MAX_STOPS, n);
    const char **stops = arena_array(&r->params->arena, n + 1, sizeof *stops);
    if (!stops)
        return fault_no_memory(r->fault);
    for (size_t i = 0; i < n; i++) {
        const json_t *stop = json_is_array(r->value) ? json_array_get(r->value, i) : r->value;
        if (!json_is_c_string(stop))
            return must_be(r, "a string or an array of strings, without NUL");
        if (json_string_length(stop) > MAX_STOP_BYTES)
            return fault_invalid(r->fault, "stop", "a stop string can have %d bytes, not %zu",
                                 MAX_STOP_BYTES, json_string_length(stop));
        stops[i] = json_string_value(stop);
    }
    r->params->sampling.stop = stops;
    r->params->sampling.n_stop = n;
    return true;
}

bool params_read_tokens(struct params *params, const char *name, const json_t *array,
                        size_t n_vocab, const int32_t **out, struct fault *fault) {
    if (!json_is_array(array))
        return fault_invalid(fault, name, "`%s` must be an array of token ids", name);
    int32_t *tokens = arena_array(&params->arena, json_array_size(array) + 1, sizeof *tokens);
    if (!tokens)
        return fault_no_memory(fault);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *token = json_array_get(array, i);
        if (!is_whole(token, 0, (double)n_vocab - 1))
            return fault_invalid(fault, name, "item %zu of `%s` must be a token id from 0 to %zu",
                                 i, name, n_vocab - 1);
        tokens[i] = (int32_t)json_number_value(token);
    }
    *out = tokens;
    return true;
}

static bool read_stop_tokens(const struct reading *r) {
    isotile_sampling *sampling = &r->params->sampling;
    sampling->n_stop_tokens = json_array_size(r->value);
    if (sampling->n_stop_tokens > MAX_STOP_TOKENS)
        return fault_invalid(r->fault, r->param->name, "`%s` can have %d ids, not %zu",
                             r->param->name, MAX_STOP_TOKENS, sampling->n_stop_tokens);
    return params_read_tokens(r->params, r->param->name, r->value, r->n_vocab,
                              &sampling->stop_tokens, r->fault);
}

static bool read_bias(const struct reading *r) {
    const char *name = r->param->name, *key;
    size_t n = json_object_size(r->value), i = 0;
    if (!json_is_object(r->value))
        return must_be(r, "an object that maps token ids to numbers");
    if (n > MAX_BIASES)
        return fault_invalid(r->fault, name, "`%s` can have %d tokens, not %zu", name, MAX_BIASES,
                             n);
    int32_t *tokens = arena_array(&r->params->arena, n + 1, sizeof *tokens);
    float *values = arena_array(&r->params->arena, n + 1, sizeof *values);
    if (!tokens || !values)
        return fault_no_memory(r->fault);
    json_t *value;
    json_object_foreach ((json_t *)r->value, key, value) {
        uint64_t token;
        if (!digits_parse(key, r->n_vocab - 1, &token))
            return fault_invalid(r->fault, name,
                                 "`%s` has the key \"%.40s\", which is no token id from 0 to %zu",
                                 name, key, r->n_vocab - 1);
        if (!is_within(value, -100, 100))
            return fault_invalid(r->fault, name,
                                 "`%s` must give token %s a number from -100 to 100", name, key);
        tokens[i] = (int32_t)token;
        values[i++] = (float)json_number_value(value);
    }
    r->params->sampling.bias_tokens = tokens;
    r->params->sampling.bias_values = values;
    r->params->sampling.n_bias = n;
    return true;
}

static bool read_stream_options(const struct reading *r) {
    const json_t *usage = json_member(r->value, "include_usage");
    const json_t *continuous = json_member(r->value, "continuous_usage_stats");
    if (!json_is_object(r->value) || (usage && !json_is_boolean(usage)) ||
        (continuous && !json_is_boolean(continuous)))
        return must_be(r, "an object such as {\"include_usage\": true}");
    r->params->include_usage = json_is_true(usage);
    r->params->continuous_usage = json_is_true(usage) && json_is_true(continuous);
    return true;
}

#define AT(field) offsetof(struct params, field)

static const struct param table[] = {
    {"model", EVERYWHERE, read_string},
    {"prompt", ENDPOINT_TEXT | ENDPOINT_TOKENIZE, read_any, AT(prompt)},
    {"messages", RENDERING, read_any, AT(messages)},
    {"tokens", ENDPOINT_DETOKENIZE, read_any, AT(tokens)},
    {"add_special_tokens", ENDPOINT_TEXT | ENDPOINT_TOKENIZE | ENDPOINT_EMBED, read_bool,
     AT(add_special_tokens)},
    {"add_generation_prompt", RENDERING, read_bool},
    {"continue_final_message", RENDERING, read_bool},
    {"chat_template_kwargs", RENDERING, read_object},
    {"reasoning_effort", RENDERING, read_string},
    {"documents", RENDERING, read_array},
    {"tools", RENDERING, read_array},
    {"return_token_strs", ENDPOINT_TOKENIZE, read_bool, AT(return_token_strs)},

    {"input", ENDPOINT_EMBED, read_any, AT(prompt)},
    {"dimensions", ENDPOINT_EMBED, read_count, AT(n_dimensions), 1, INFINITY},
    {"encoding_format", ENDPOINT_EMBED, read_string},
    {"normalize", ENDPOINT_EMBED, read_bool},
    {"pooling", ENDPOINT_EMBED, read_string, AT(pooling)},

    {"max_tokens", ENDPOINT_CHAT, read_count, AT(sampling.max_tokens), 1, INFINITY},
    {"max_tokens", ENDPOINT_TEXT, read_count, AT(sampling.max_tokens), 0, INFINITY},
    {"max_completion_tokens", GENERATING, read_count, AT(max_completion_tokens), 1, INFINITY},
    {"min_tokens", GENERATING, read_count, AT(sampling.min_tokens), 0, INFINITY},
    {"n", GENERATING, read_count, AT(sampling.n_choices), 1, ISOTILE_MAX_CHOICES},
    {"best_of", GENERATING, read_count, AT(best_of), 1, ISOTILE_MAX_CHOICES},
    {"seed", GENERATING, read_seed},
    {"temperature", GENERATING, read_float, AT(sampling.temperature), 0, 2},
    {"top_k", GENERATING, read_int32, AT(sampling.top_k), -1, INFINITY},
    {"top_p", GENERATING, read_float, AT(sampling.top_p), 0, 1},
    {"min_p", GENERATING, read_float, AT(sampling.min_p), 0, 1},
    {"presence_penalty", GENERATING, read_float, AT(sampling.presence_penalty), -2, 2},
    {"frequency_penalty", GENERATING, read_float, AT(sampling.frequency_penalty), -2, 2},
    {"repetition_penalty", GENERATING, read_float, AT(sampling.repetition_penalty), 0.01, 100},
    {"logit_bias", GENERATING, read_bias},
    {"stop", GENERATING, read_stop},
    {"stop_token_ids", GENERATING, read_stop_tokens},
    {"ignore_eos", GENERATING, read_bool, AT(sampling.ignore_eos)},
    {"include_stop_str_in_output", GENERATING, read_bool, AT(sampling.keep_stop)},
    {"skip_special_tokens", GENERATING, read_bool, AT(skip_special_tokens)},
    {"cache_salt", GENERATING | ENDPOINT_EMBED, read_string, AT(sampling.cache_salt)},

    /* serve/constraint.c reads these. */
    {"response_format", GENERATING, read_any},
    {"structured_outputs", GENERATING, read_any},
    {"guided_json", GENERATING, read_any},
    {"guided_regex", GENERATING, read_any},
    {"guided_grammar", GENERATING, read_any},
    {"guided_choice", GENERATING, read_any},
    {"json_schema", GENERATING, read_any},
    {"grammar", GENERATING, read_any},
    {"tool_choice", ENDPOINT_CHAT, read_any},
    {"parallel_tool_calls", GENERATING, read_bool},

    {"stream", GENERATING, read_bool, AT(stream)},
    {"stream_options", GENERATING, read_stream_options},
    {"logprobs", ENDPOINT_CHAT, read_bool, AT(logprobs)},
    {"logprobs", ENDPOINT_TEXT, read_text_logprobs, AT(sampling.top_logprobs), 0,
     ISOTILE_MAX_TOP_LOGPROBS},
    {"top_logprobs", ENDPOINT_CHAT, read_int32, AT(sampling.top_logprobs), 0,
     ISOTILE_MAX_TOP_LOGPROBS},
    {"prompt_logprobs", ENDPOINT_TEXT, read_int32, AT(n_prompt_logprobs), 0,
     ISOTILE_MAX_TOP_LOGPROBS},
    {"echo", ENDPOINT_TEXT, read_bool, AT(echo)},
    {"return_token_ids", GENERATING, read_bool, AT(return_token_ids)},

    {"user", EVERYWHERE | INERT, read_string},
    {"safety_identifier", GENERATING | INERT, read_string},
    {"prompt_cache_key", GENERATING | INERT, read_string},
    {"prompt_cache_retention", GENERATING | INERT, read_string},
    {"prompt_cache_options", GENERATING | INERT, read_object},
    {"service_tier", GENERATING | INERT, read_string},
    {"request_id", GENERATING | INERT, read_string},
    {"metadata", GENERATING | INERT, read_object},
    {"prediction", GENERATING | INERT, read_object},
    {"store", GENERATING | INERT, read_bool},
    {"cache_prompt", GENERATING | INERT, read_bool},
    {"priority", GENERATING | INERT, read_count, 0, -INFINITY, INFINITY},
};

/* A name from a client goes into a header and the log, so only its plain characters do. */
static void note_unknown(struct params *params, const char *name) {
    if (params->unknown.size > 0 && params->unknown.size < MAX_UNKNOWN_BYTES)
        buf_putc(&params->unknown, ',');
    for (; *name && params->unknown.size < MAX_UNKNOWN_BYTES; name++)
        buf_putc(&params->unknown, (char)(ascii_is_alnum(*name) || *name == '_' ? *name : '-'));
}

/* Whether `name` is `ours` in the style of another language, as topP and TOP-P are top_p. */
static bool is_restyled(const char *name, const char *ours) {
    for (;; name++, ours++) {
        name += strspn(name, "_- ");
        ours += *ours == '_';
        if (!*ours || ascii_lower(*name) != *ours)
            return !*ours && !*name;
    }
}

/* Clients add members of their own, which must not break a request. But a slip of the pen, or a
 * member that is meant for another route, would silently lose its effect. */
static bool read_other(struct params *params, const char *name, const json_t *value,
                       struct fault *fault) {
    enum refusal refusal = refusal_check(name, value, fault);
    if (refusal != REFUSAL_UNKNOWN)
        return refusal == REFUSAL_HARMLESS;
    struct suggestion suggestion = {name, strlen(name)};
    for (const struct param *param = table; param < table + COUNT_OF(table); param++) {
        /* A row of a data set may well have an `input` beside its prompt. */
        if (strcmp(name, param->name) == 0 && param->endpoints != ENDPOINT_EMBED)
            return json_is_false(value) || !(params->endpoint & GENERATING) ||
                   fault_set(fault, HTTP_BAD_REQUEST, name, "unsupported_parameter",
                             "`%s` does not belong to this route; chats go to /v1/chat/completions "
                             "and prompts to /v1/completions",
                             name);
        if ((param->endpoints & INERT) || !(param->endpoints & params->endpoint))
            continue;
        size_t n_bytes = strlen(param->name);
        bool is_alike =
            n_bytes > 3 && n_bytes <= suggestion.n_bytes + 2 && suggestion.n_bytes <= n_bytes + 2;
        if (is_restyled(name, param->name))
            suggestion = (struct suggestion){name, strlen(name), param->name};
        else if (is_alike)
            suggestion_offer(&suggestion, param->name);
    }
    if (suggestion.best)
        return fault_set(fault, HTTP_BAD_REQUEST, name, "unknown_parameter",
                         "there is no parameter `%s`; did you mean `%s`?", name, suggestion.best);
    note_unknown(params, name);
    return true;
}

static bool read_member(struct params *params, const char *name, const json_t *value,
                        size_t n_vocab, struct fault *fault) {
    for (const struct param *param = table; param < table + COUNT_OF(table); param++) {
        if (!(param->endpoints & params->endpoint) || strcmp(name, param->name) != 0)
            continue;
        void *field = param->offset ? (char *)params + param->offset : NULL;
        return param->read(&(struct reading){param, value, field, params, n_vocab, fault});
    }
    return read_other(params, name, value, fault);
}

/* Jansson's integers end at 2^63 - 1, and seeds do not. */
static bool read_wide(struct params *params, const char *name, const char *digits,
                      struct fault *fault) {
    params->sampling.has_seed = true;
    return (strcmp(name, "seed") == 0 &&
            digits_parse(digits, UINT64_MAX, &params->sampling.seed)) ||
           fault_invalid(fault, name, "`%s` is a number that does not fit 64 bits", name);
}

static bool reconcile(struct params *params, size_t n_vocab, struct fault *fault) {
    isotile_sampling *sampling = &params->sampling;
    if (params->max_completion_tokens)
        sampling->max_tokens = params->max_completion_tokens;
    sampling->prompt_only = json_member(params->json, "max_tokens") && sampling->max_tokens == 0;
    params->prompt_logprobs = json_member(params->json, "prompt_logprobs") != NULL;
    sampling->score_prompt = (params->echo && params->logprobs) || params->prompt_logprobs;
    sampling->keep_special = !params->skip_special_tokens;
    if (sampling->top_logprobs > 0 && !params->logprobs)
        return fault_invalid(fault, "top_logprobs", "`top_logprobs` needs \"logprobs\": true");
    params->n_top_logprobs = sampling->top_logprobs;
    if (params->prompt_logprobs) /* a token is ranked only if at least one is listed */
        sampling->top_logprobs =
            (uint32_t)max_size(max_size(1, params->n_prompt_logprobs), sampling->top_logprobs);
    if ((sampling->max_tokens || sampling->prompt_only) &&
        sampling->min_tokens > sampling->max_tokens)
        return fault_invalid(fault, "min_tokens",
                             "`min_tokens` is more than the limit of %zu tokens; "
                             "raise `max_tokens`",
                             (size_t)sampling->max_tokens);
    if (sampling->min_tokens > 0 && sampling->n_stop_tokens > n_vocab / 2)
        return fault_invalid(fault, "stop_token_ids",
                             "with `min_tokens`, `stop_token_ids` must leave half of the "
                             "vocabulary to choose from");
    if (params->best_of > 1 && params->best_of != sampling->n_choices)
        return fault_set(
            fault, HTTP_BAD_REQUEST, "best_of", "unsupported_parameter",
            "`best_of` is not supported; ask for `n` choices with logprobs, and pick one");
    return true;
}

bool params_read(const struct service *service, enum endpoint endpoint, const struct body *body,
                 struct params *params, struct fault *fault) {
    *params = (struct params){.endpoint = endpoint,
                              .sampling = service->options.defaults,
                              .json = body->json,
                              .add_special_tokens = true,
                              .skip_special_tokens = true};
    params->sampling.n_choices = 1;
    if (endpoint == ENDPOINT_TEXT && params->sampling.max_tokens == 0)
        params->sampling.max_tokens = 16; /* as OpenAI's has */
    const char *name;
    json_t *value;
    json_object_foreach (body->json, name, value) {
        const char *wide = json_wide_digits(json_object_get(body->exact, name));
        bool is_read = wide && params_has_member(endpoint, name)
                           ? read_wide(params, name, wide, fault)
                           : json_is_null(value) ||
                                 read_member(params, name, value, service->info.n_vocab, fault);
        if (!is_read)
            return false;
    }
    return params->unknown.failed ? fault_no_memory(fault)
                                  : reconcile(params, service->info.n_vocab, fault);
}

bool params_has_member(enum endpoint endpoint, const char *name) {
    for (const struct param *param = table; param < table + COUNT_OF(table); param++)
        if ((param->endpoints & endpoint) && strcmp(name, param->name) == 0)
            return true;
    return false;
}

void params_write_seed(const struct params *params, struct buf *out) {
    if (params->is_seed_negative)
        json_out_integer(out, "seed", (int64_t)params->sampling.seed);
    else
        json_out_count(out, "seed", params->sampling.seed);
}

void params_free(struct params *params) {
    arena_free(&params->arena);
    buf_free(&params->unknown);
}
