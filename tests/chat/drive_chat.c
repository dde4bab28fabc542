/* Renders chat requests for the Python tests: drive_chat MODEL, where MODEL is a folder or a GGUF
 * file. Standard input is a JSON array of [template source or null, request]. Standard output is an
 * array of {"text", "marks"} or {"error"}, where the marks have a "d" for each byte of data and a
 * "." for every other. */
#include "base/file.h"
#include "chat/chat.h"

#include <stdio.h>

static isotile_status load(const char *path, struct chat_template **chat, isotile_error *err) {
    if (path_is_folder(path))
        return chat_template_from_folder(path, chat, err);
    struct gguf *gguf;
    TRY(gguf_open(path, &gguf, err));
    isotile_status status = chat_template_from_gguf(gguf, chat, err);
    gguf_close(gguf);
    return status;
}

static json_t *render(const struct chat_template *chat, const json_t *task) {
    struct chat_prompt prompt = {0};
    isotile_error err;
    json_t *result;
    if (chat_render(chat, json_array_get(task, 1), json_string_value(json_array_get(task, 0)), NULL,
                    0, &prompt, &err) == ISOTILE_OK) {
        for (size_t i = 0; i < prompt.is_data.size; i++)
            prompt.is_data.data[i] = prompt.is_data.data[i] ? 'd' : '.';
        result = json_pack("{s:s%, s:s}", "text", prompt.text.data, prompt.text.size, "marks",
                           prompt.is_data.data);
    } else {
        result = json_pack("{s:s}", "error", err.message);
    }
    chat_prompt_free(&prompt);
    return result;
}

int main(int argc, char **argv) {
    struct chat_template *chat = NULL;
    struct buf input = {0};
    json_t *tasks = NULL, *results = json_array();
    isotile_error err = {.message = "expected a model, and results in valid UTF-8"};
    bool ok = argc == 2 && load(argv[1], &chat, &err) == ISOTILE_OK &&
              file_read_all(NULL, &input, &err) == ISOTILE_OK &&
              json_parse(input.data, input.size, "the input", &tasks, &err) == ISOTILE_OK;
    for (size_t i = 0; ok && i < json_array_size(tasks); i++)
        ok = json_array_append_new(results, render(chat, json_array_get(tasks, i))) == 0;
    if (ok)
        json_dumpf(results, stdout, 0);
    else
        fprintf(stderr, "%s\n", err.message);
    json_decref(results);
    json_decref(tasks);
    buf_free(&input);
    chat_template_destroy(chat);
    return !ok;
}
