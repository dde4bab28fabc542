#include "serve/relay.h"

#include "base/digits.h"
#include "base/json.h"
#include "base/json_out.h"
#include "serve/prompts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Sections ---- */

static void write_tokens(struct buf *out, isotile_tokens tokens) {
    buf_append(out, tokens.ids, tokens.n_ids * sizeof *tokens.ids);
}

struct reader {
    const char *at;
    size_t n_left;
    struct arena *arena;
    bool is_starved; /* and so the text may be sound */
};

/* Notes an allocation that has failed. */
static void *note(struct reader *reader, void *memory) {
    reader->is_starved |= !memory;
    return memory;
}

static bool refuse(const struct reader *reader, struct fault *fault) {
    if (reader->is_starved)
        return fault_no_memory(fault);
    return fault_set(fault, HTTP_BAD_REQUEST, NULL, "invalid_relay",
                     "this is not what `isotile route` sends; run the same version on both sides");
}

/* NULL if it is no JSON. The caller releases it. */
static json_t *read_line(struct reader *reader) {
    const char *start = reader->at,
               *end = reader->n_left ? memchr(start, '\n', reader->n_left) : NULL;
    if (!end)
        return NULL;
    reader->n_left -= (size_t)(end + 1 - start);
    reader->at = end + 1;
    json_t *json;
    reader->is_starved |=
        json_parse(start, (size_t)(end - start), "", &json, NULL) == ISOTILE_ERR_MEMORY;
    return json;
}

static size_t as_count(const json_t *json) {
    return json_integer_value(json) > 0 ? (size_t)json_integer_value(json) : 0;
}

static bool read_tokens(struct reader *reader, const json_t *count, isotile_tokens *tokens) {
    size_t n = as_count(count), n_bytes = n * sizeof *tokens->ids;
    if (!json_is_integer(count) || n > reader->n_left / sizeof *tokens->ids)
        return false;
    int32_t *ids = note(reader, arena_array(reader->arena, n + 1, sizeof *ids));
    if (!ids)
        return false;
    *tokens = (isotile_tokens){memcpy(ids, reader->at, n_bytes), n};
    reader->at += n_bytes;
    reader->n_left -= n_bytes;
    return true;
}

/* ---- Plans ---- */

void plan_write(const struct plan *plan, struct buf *out) {
    buf_putc(out, '{');
    json_out_string(out, "identity", plan->identity);
    json_out_string(out, "id", plan->id);
    json_out_string(out, "salt", plan->salt);
    json_out_integer(out, "created", plan->created);
    json_out_integer(out, "seed", (int64_t)plan->seed);
    json_out_count(out, "choices", plan->n_choices);
    json_out_raw(out, "streamed", plan->is_streamed ? "true" : "false");
    json_out_raw(out, "uses_cache", plan->uses_cache ? "true" : "false");
    json_out_begin(out, "prompts", '[');
    for (size_t p = 0; p < plan->n_prompts; p++)
        json_out_count(out, NULL, plan->prompts[p].n_ids);
    buf_puts(out, "]}\n");
    for (size_t p = 0; p < plan->n_prompts; p++)
        write_tokens(out, plan->prompts[p]);
}

static const char *keep_text(const json_t *json, const char *key, struct reader *reader) {
    const json_t *text = json_member(json, key);
    if (!json_is_string(text))
        return NULL;
    return note(reader,
                arena_copy(reader->arena, json_string_value(text), json_string_length(text)));
}

static size_t count_of(const json_t *json, const char *key) {
    return as_count(json_member(json, key));
}

/* The id goes into replies as it is. */
static bool read_plan(const json_t *json, struct reader *reader, struct plan *plan) {
    const json_t *list = json_member(json, "prompts");
    size_t n = json_array_size(list);
    isotile_tokens *prompts = n <= MAX_SEQUENCES
                                  ? note(reader, arena_array(reader->arena, n + 1, sizeof *prompts))
                                  : NULL;
    *plan = (struct plan){.identity = keep_text(json, "identity", reader),
                          .id = keep_text(json, "id", reader),
                          .salt = keep_text(json, "salt", reader),
                          .created = json_integer_value(json_member(json, "created")),
                          .seed = (uint64_t)json_integer_value(json_member(json, "seed")),
                          .prompts = prompts,
                          .n_prompts = n,
                          .n_choices = count_of(json, "choices"),
                          .is_streamed = json_is_true(json_member(json, "streamed")),
                          .uses_cache = json_is_true(json_member(json, "uses_cache"))};
    if (!prompts || n == 0 || !plan->identity || !plan->id ||
        plan->id[strspn(plan->id, "0123456789abcdef")] ||
        (json_member(json, "salt") && !plan->salt) || plan->n_choices == 0 ||
        plan->n_choices > MAX_SEQUENCES / n)
        return false;
    for (size_t p = 0; p < n; p++)
        if (!read_tokens(reader, json_array_get(list, p), &prompts[p]))
            return false;
    return reader->n_left == 0;
}

bool plan_parse(const char *text, size_t n_bytes, struct arena *arena, struct plan *plan,
                struct fault *fault) {
    struct reader reader = {text, n_bytes, arena};
    json_t *json = read_line(&reader);
    bool is_sound = read_plan(json, &reader, plan);
    json_decref(json);
    return is_sound || refuse(&reader, fault);
}

/* ---- Envelopes ---- */

void relay_write_envelope(struct buf *out, const struct buf *plan, const struct progress *progress,
                          size_t n_choices) {
    buf_putc(out, '[');
    for (size_t c = 0; c < n_choices; c++) {
        json_out_begin(out, NULL, '{');
        json_out_count(out, "chunks", progress[c].n_chunks);
        json_out_count(out, "cached", progress[c].n_cached);
        json_out_count(out, "tokens", progress[c].tokens.n_ids);
        buf_putc(out, '}');
    }
    buf_puts(out, "]\n");
    for (size_t c = 0; c < n_choices; c++)
        write_tokens(out, progress[c].tokens);
    buf_append(out, plan->data, plan->size);
}

static bool read_progress(const json_t *list, struct reader *reader, struct relay *relay) {
    size_t n = relay->n_choices = json_array_size(list);
    if (!json_is_array(list) || n > MAX_SEQUENCES)
        return false;
    relay->progress = note(reader, arena_array(reader->arena, n + 1, sizeof *relay->progress));
    if (!relay->progress)
        return false;
    for (size_t c = 0; c < n; c++) {
        const json_t *own = json_array_get(list, c);
        relay->progress[c] = (struct progress){count_of(own, "chunks"), count_of(own, "cached")};
        if (!read_tokens(reader, json_member(own, "tokens"), &relay->progress[c].tokens))
            return false;
    }
    return true;
}

size_t relay_envelope_bytes(const char *mode) {
    return str_starts_with(mode, "run ") ? strtoull(mode + strlen("run "), NULL, 10) : 0;
}

bool relay_read(const char *mode, const struct buf *body, struct relay *relay, size_t *n_bytes,
                struct fault *fault) {
    relay->mode = strcmp(mode, "plan") == 0 ? RELAY_PLAN : RELAY_RUN;
    *n_bytes = relay_envelope_bytes(mode);
    const char *pause = *n_bytes ? strchr(mode + strlen("run "), ' ') : NULL;
    relay->keep_alive_seconds = pause ? fmax(0.01, (double)strtoul(pause, NULL, 10) / 1000) : 0;
    if (relay->mode == RELAY_PLAN)
        return true;
    struct reader reader = {body->data, *n_bytes <= body->size ? *n_bytes : 0, &relay->arena};
    json_t *list = read_line(&reader);
    bool is_sound = read_progress(list, &reader, relay);
    json_decref(list);
    return is_sound ? plan_parse(reader.at, reader.n_left, &relay->arena, &relay->plan, fault)
                    : refuse(&reader, fault);
}

void relay_free(struct relay *relay) {
    arena_free(&relay->arena);
}

/* ---- Marks ---- */

void relay_note_token(struct buf *tokens, int32_t token) {
    buf_printf(tokens, " %" PRId32, token);
}

void relay_write_mark(struct buf *out, struct mark mark, struct buf *tokens) {
    buf_printf(out, "id: %zu %zu %zu%s\n", mark.choice, mark.chunk, mark.n_cached,
               tokens->size ? tokens->data : "");
    out->failed |= tokens->failed;
    buf_truncate(tokens, 0);
}

static bool take_number(const char **at, size_t *value) {
    uint64_t number;
    const char *end = **at == ' ' ? digits_read(*at + 1, &number) : NULL;
    if (!end)
        return false;
    *value = number;
    *at = end;
    return true;
}

const char *relay_read_mark(const char *line, struct mark *mark) {
    if (strncmp(line, "id:", strlen("id:")) != 0)
        return NULL;
    line += strlen("id:");
    return take_number(&line, &mark->choice) && take_number(&line, &mark->chunk) &&
                   take_number(&line, &mark->n_cached)
               ? line
               : NULL;
}

void relay_read_mark_tokens(const char *rest, struct buf *tokens) {
    for (size_t token; take_number(&rest, &token);)
        buf_append(tokens, &(int32_t){(int32_t)token}, sizeof(int32_t));
}
