/* The targets for the template language, and for chats around a template. */
#include "fuzz/fuzz.h"

#include "jinja/jinja.h"

/* A template and its variables. With such low limits, a slow input shows work that is
 * not counted. */
void fuzz_jinja(const struct part *parts) {
    json_t *variables = json_loadb(parts[1].data, parts[1].size, JSON_ALLOW_NUL, NULL);
    struct jinja_job job = {parts[0].data,
                            parts[0].size,
                            json_is_object(variables) ? variables : NULL,
                            .now = {.tm_year = 125, .tm_mday = 1},
                            .max_steps = 100000,
                            .max_bytes = 4000000};
    isotile_error err;
    struct buf text = {0}, is_data = {0};
    if (fuzz_ok(jinja_render(&job, &text, &is_data, &err), &err)) {
        require_utf8(text.data, text.size);
        require(text.size == is_data.size);
        fuzz_n_accepted++;
    }
    buf_free(&text);
    buf_free(&is_data);
    json_decref(variables);
}

/* A chat request, a template, a date, and any text to have the tools described. */
void fuzz_chat(const struct part *parts) {
    static isotile_tokenizer *kept;
    isotile_chat_options options = {sizeof options, parts[1].string,
                                    parts[2].string ? parts[2].string : "2025-01-31",
                                    parts[3].size ? ISOTILE_DESCRIBE_TOOLS : 0};
    isotile_error err;
    char *text;
    size_t n_bytes;
    if (!fuzz_ok(isotile_render_chat(fuzz_fixed_tokenizer("bytes", &kept), parts[0].data,
                                     parts[0].size, &options, &text, &n_bytes, NULL, NULL, &err),
                 &err))
        return;
    require_utf8(text, n_bytes);
    isotile_free(text);
    fuzz_n_accepted++;
}
