/* Lets the Python tests use a tokenizer: drive_tokenizer FOLDER-OR-GGUF.
 * Each line of standard input is a JSON request, and each line of output is its answer:
 *   {"text": "...", "flags": 2, "data": [[start, end], ...]}   the ids; `data` is in bytes
 *   {"ids": [...]}                                             the text
 *   {}                                                         size, bos, end and control ids
 * A failure goes to standard error and ends the program with status 1. */
#include "base/file.h"
#include "base/json.h"
#include "text/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_t *list_ids(const int32_t *ids, size_t n_ids) {
    json_t *list = json_array();
    for (size_t i = 0; i < n_ids; i++)
        json_array_append_new(list, json_integer(ids[i]));
    return list;
}

static size_t item(const json_t *array, size_t index) {
    return (size_t)json_integer_value(json_array_get(array, index));
}

static json_t *encode(const struct tokenizer *tokenizer, const json_t *request,
                      isotile_error *err) {
    const json_t *text = json_member(request, "text"), *spans = json_member(request, "data");
    size_t n_bytes = json_string_length(text);
    uint8_t *is_data = spans ? calloc(n_bytes + 1, 1) : NULL;
    for (size_t i = 0; is_data && i < json_array_size(spans); i++) {
        const json_t *span = json_array_get(spans, i);
        memset(is_data + item(span, 0), 1, item(span, 1) - item(span, 0));
    }
    struct token_list tokens = {0};
    uint32_t flags = (uint32_t)json_integer_value(json_member(request, "flags"));
    isotile_status status =
        tokenizer_encode(tokenizer, json_string_value(text), n_bytes, is_data, flags, &tokens, err);
    json_t *answer = status == ISOTILE_OK ? list_ids(tokens.ids, tokens.n_ids) : NULL;
    free(tokens.ids);
    free(is_data);
    return answer;
}

static json_t *decode(const struct tokenizer *tokenizer, const json_t *ids, isotile_error *err) {
    struct token_list tokens = {0};
    struct buf text = {0};
    for (size_t i = 0; i < json_array_size(ids); i++)
        token_list_push(&tokens, (int32_t)item(ids, i));
    isotile_status status = tokenizer_decode(tokenizer, tokens.ids, tokens.n_ids, &text, err);
    json_t *answer = status == ISOTILE_OK ? json_stringn(text.data, text.size) : NULL;
    free(tokens.ids);
    buf_free(&text);
    return answer;
}

static json_t *describe(const struct tokenizer *tokenizer) {
    json_t *control = json_array();
    for (int32_t id = 0; (size_t)id < tokenizer_size(tokenizer); id++)
        if (tokenizer_is_control(tokenizer, id))
            json_array_append_new(control, json_integer(id));
    size_t n_end;
    const int32_t *end = tokenizer_end_tokens(tokenizer, &n_end);
    return json_pack("{s:i,s:i,s:o,s:o}", "size", (int)tokenizer_size(tokenizer), "bos",
                     tokenizer_bos(tokenizer), "end", list_ids(end, n_end), "control", control);
}

static bool answer_line(const struct tokenizer *tokenizer, const char *line, isotile_error *err) {
    json_t *request;
    if (json_parse(line, strlen(line), "the request", &request, err) != ISOTILE_OK)
        return false;
    const json_t *ids = json_member(request, "ids");
    json_t *answer = json_member(request, "text") ? encode(tokenizer, request, err)
                     : ids                        ? decode(tokenizer, ids, err)
                                                  : describe(tokenizer);
    char *text = json_dumps(answer, JSON_ENCODE_ANY | JSON_COMPACT);
    bool is_written = text && puts(text) >= 0;
    free(text);
    json_decref(answer);
    json_decref(request);
    return is_written;
}

static isotile_status load(const char *path, struct tokenizer **tokenizer, isotile_error *err) {
    if (path_is_folder(path))
        return tokenizer_from_folder(path, tokenizer, err);
    struct gguf *gguf;
    TRY(gguf_open(path, &gguf, err));
    isotile_status status = tokenizer_from_gguf(gguf, tokenizer, err);
    gguf_close(gguf);
    return status;
}

int main(int argc, char **argv) {
    isotile_error err = {.message = "usage: drive_tokenizer FOLDER-OR-GGUF"};
    struct tokenizer *tokenizer = NULL;
    bool is_good = argc == 2 && load(argv[1], &tokenizer, &err) == ISOTILE_OK;
    char *line = NULL;
    for (size_t capacity = 0; is_good && getline(&line, &capacity, stdin) > 0;)
        is_good = answer_line(tokenizer, line, &err);
    if (!is_good)
        fprintf(stderr, "%s\n", err.message);
    free(line);
    tokenizer_destroy(tokenizer);
    return !is_good;
}
