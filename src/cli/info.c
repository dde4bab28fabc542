/* isotile info: describes this machine, or a model and the memory that it needs. */
#include "base/json.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/progress.h"

#include <stdlib.h>
#include <string.h>

enum {
    KEY_COLUMNS = 24
};

static void append_key(struct buf *out, const char *key) {
    for (; *key; key++)
        buf_putc(out, (char)(*key == '_' ? ' ' : *key));
}

/* The library decides what there is to tell, so this goes by a value's type and its key alone. */
static void append_value(struct buf *out, const char *key, json_t *value) {
    bool is_size = strstr(key, "bytes") || strcmp(key, "weight_types") == 0;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        for (void *it = json_object_iter(value); it;) {
            const char *member = json_object_iter_key(it);
            buf_printf(out, "%s ", member);
            append_value(out, is_size ? key : member, json_object_iter_value(it));
            it = json_object_iter_next(value, it);
            buf_puts(out, it ? ", " : "");
        }
        break;
    case JSON_ARRAY:
        buf_puts(out, json_array_size(value) ? "" : "none");
        for (size_t i = 0; i < json_array_size(value); i++) {
            json_t *item = json_array_get(value, i);
            buf_puts(out, i == 0 ? "" : json_is_object(item) ? "; " : ", ");
            append_value(out, key, item);
        }
        break;
    case JSON_STRING:
        buf_puts(out, json_string_value(value));
        break;
    case JSON_INTEGER:
        if (is_size)
            buf_puts(out, human_size((uint64_t)json_integer_value(value)).text);
        else
            buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        break;
    case JSON_REAL:
        buf_printf(out, "%g", json_real_value(value));
        break;
    default:
        buf_puts(out, json_is_true(value) ? "yes" : "no");
    }
}

static isotile_status print_table(json_t *facts, isotile_error *err) {
    struct buf out = {0};
    for (void *it = json_object_iter(facts); it; it = json_object_iter_next(facts, it)) {
        const char *key = json_object_iter_key(it);
        append_key(&out, key);
        buf_printf(&out, "%*s", (int)(KEY_COLUMNS - min_size(strlen(key), KEY_COLUMNS - 1)), "");
        append_value(&out, key, json_object_iter_value(it));
        buf_putc(&out, '\n');
    }
    isotile_status status =
        out.failed ? error_no_memory(err) : print_untrusted(out.data, out.size, err);
    buf_free(&out);
    return status;
}

static isotile_status print_json(const json_t *facts, isotile_error *err) {
    char *text = json_to_text(facts, JSON_ENSURE_ASCII);
    if (!text)
        return error_no_memory(err);
    struct buf out = {0};
    buf_printf(&out, "%s\n", text);
    free(text);
    return print_buf(&out, err);
}

/* Frees the text. */
static isotile_status add_facts(json_t *facts, char *text, isotile_error *err) {
    json_t *more;
    isotile_status status = json_parse(text, strlen(text), "the description", &more, err);
    if (status == ISOTILE_OK && json_object_update(facts, more) != 0)
        status = error_no_memory(err);
    json_decref(more);
    isotile_free(text);
    return status;
}

static isotile_status describe(const struct options *options, json_t *facts, isotile_error *err) {
    char *text;
    if (!options->model || options->json) { /* a script finds these keys in either case */
        TRY(isotile_describe_system(&text, err));
        TRY(add_facts(facts, text, err));
    }
    if (options->model) {
        isotile_engine_options engine = options->engine;
        engine.hub = &progress_hub_options;
        TRY(isotile_describe_model(options->model, &engine, &text, err));
        progress_clear();
        TRY(add_facts(facts, text, err));
    }
    return options->json ? print_json(facts, err) : print_table(facts, err);
}

static isotile_status run(const struct options *options, isotile_error *err) {
    json_t *facts = json_object();
    isotile_status status = facts ? describe(options, facts, err) : error_no_memory(err);
    json_decref(facts);
    return status;
}

const struct command info_command = {
    .name = "info",
    .operands = "[MODEL]",
    .summary = "describe this machine, or a model",
    .details = "Describes this machine's devices and instruction sets or, without loading it, a\n"
               "model and the memory that it needs under the engine options given.\n",
    .examples = "  isotile info\n"
                "  isotile info " EXAMPLE_MODEL " --weights q4_0 --context 2048\n",
    .groups = FLAGS_JSON | FLAGS_HELP | FLAGS_ENGINE,
    .run = run,
};
