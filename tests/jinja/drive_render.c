/* Renders templates for the Python tests. Standard input is a JSON array of [source, variables].
 * Standard output is an array of {"text", "marks"} or {"error"}, where the marks have a "d" for
 * each byte of data and a "." for every other. It is always 2031-03-09 14:05:07. */
#include "base/file.h"
#include "jinja/jinja.h"

#include <stdio.h>

static json_t *render(const json_t *task) {
    const json_t *source = json_array_get(task, 0);
    struct jinja_job job = {.source = json_string_value(source),
                            .source_bytes = json_string_length(source),
                            .variables = json_array_get(task, 1),
                            .now = {7, 5, 14, 9, 2, 131}};
    timegm(&job.now);
    struct buf text = {0}, marks = {0};
    isotile_error err;
    json_t *result;
    if (jinja_render(&job, &text, &marks, &err) == ISOTILE_OK) {
        for (size_t i = 0; i < marks.size; i++)
            marks.data[i] = marks.data[i] ? 'd' : '.';
        result = json_pack("{s:s%, s:s}", "text", text.data, text.size, "marks", marks.data);
    } else {
        result = json_pack("{s:s}", "error", err.message);
    }
    buf_free(&text);
    buf_free(&marks);
    return result;
}

int main(void) {
    struct buf input = {0};
    json_t *tasks = NULL, *results = json_array();
    isotile_error err = {.message = "a result is not valid UTF-8"};
    bool ok = file_read_all(NULL, &input, &err) == ISOTILE_OK &&
              json_parse(input.data, input.size, "the input", &tasks, &err) == ISOTILE_OK;
    for (size_t i = 0; ok && i < json_array_size(tasks); i++)
        ok = json_array_append_new(results, render(json_array_get(tasks, i))) == 0;
    if (ok)
        json_dumpf(results, stdout, 0);
    else
        fprintf(stderr, "%s\n", err.message);
    json_decref(results);
    json_decref(tasks);
    buf_free(&input);
    return !ok;
}
