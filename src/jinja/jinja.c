#include "jinja/jinja.h"

#include "base/c_locale.h"
#include "jinja/collection.h"
#include "jinja/eval.h"
#include "jinja/scope.h"
#include "jinja/str.h"

#include <string.h>

/* The default limits grow with the memory that the variables take, because some popular templates
 * look through the whole chat once for every message. */
enum {
    BASE_STEPS = 50 * 1000 * 1000,
    STEPS_PER_BYTE = 200,
    BASE_BYTES = 256 * 1000 * 1000,
    BYTES_PER_BYTE = 32
};

static bool is_own(const struct jinja_job *job, const json_t *json) {
    for (size_t i = 0; i < json_array_size(job->own_values); i++)
        if (json_array_get(job->own_values, i) == json)
            return true;
    return false;
}

static struct value import(struct run *run, const struct jinja_job *job, const json_t *json) {
    struct value value = jv_empty(KIND_NONE);
    bool is_data = !is_own(job, json);
    jinja_enter(run);
    if (json_is_string(json)) {
        value = jstr_new(run, json_string_value(json), json_string_length(json), is_data);
    } else if (json_is_boolean(json)) {
        value = jv_bool(json_is_true(json));
    } else if (json_is_number(json)) {
        value =
            json_is_real(json) ? jv_float(json_real_value(json)) : jv_int(json_integer_value(json));
    } else if (json_is_array(json)) {
        value = jv_empty(KIND_LIST);
        for (size_t i = 0; i < json_array_size(json); i++)
            jlist_add(run, &value, import(run, job, json_array_get(json, i)));
    } else if (json_is_object(json)) {
        const char *key;
        json_t *member;
        value = jv_empty(KIND_DICT);
        json_object_foreach ((json_t *)json, key, member) {
            struct value name = jstr_new(run, key, strlen(key), is_data);
            jdict_add(run, &value, name, import(run, job, member));
        }
    }
    jinja_leave(run);
    return jv_marked(value, is_data);
}

static void render(struct run *run, const struct jinja_job *job) {
    struct value variables =
        job->variables ? import(run, job, job->variables) : jv_empty(KIND_DICT);
    size_t input_bytes = run->heap_bytes;
    run->n_steps = 0;
    run->max_steps =
        job->max_steps ? job->max_steps : BASE_STEPS + (uint64_t)input_bytes * STEPS_PER_BYTE;
    run->max_heap_bytes =
        job->max_bytes ? job->max_bytes : BASE_BYTES + input_bytes * BYTES_PER_BYTE;

    const struct node *statements = jinja_parse(run, job->source, job->source_bytes);
    run->top_scope = jscope_root(run, variables);
    /* In Jinja2 `self` always exists, and templates that began as Python code read from it. */
    jscope_set(run, run->top_scope, jstr_own(run, "self"), jv_namespace(run, jv_empty(KIND_DICT)));
    jinja_exec(run, run->top_scope, statements);
}

/* The run lives in the caller's frame, so the jump back to here leaves its fields intact. */
static isotile_status try_render(struct run *run, const struct jinja_job *job) {
    if (setjmp(run->escape) == 0)
        render(run, job);
    return run->status;
}

isotile_status jinja_render(const struct jinja_job *job, struct buf *text, struct buf *is_data,
                            isotile_error *err) {
    locale_t callers = c_locale_enter();
    struct run run = {.err = err,
                      .line = 1,
                      .max_steps = UINT64_MAX,
                      .max_heap_bytes = SIZE_MAX,
                      .output = jv_empty(KIND_STRING),
                      .now = &job->now};
    isotile_status status = try_render(&run, job);
    c_locale_leave(callers);

    if (status == ISOTILE_OK) {
        buf_append(text, jstr_text(run.output), run.output.size);
        buf_append(is_data, jstr_marks(run.output), run.output.size);
        if (text->failed || is_data->failed)
            status = error_no_memory(err);
    }
    jheap_free(&run);
    arena_free(&run.syntax);
    return status;
}
