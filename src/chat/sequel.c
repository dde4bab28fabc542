#include "chat/sequel.h"

#include <string.h>

/* No filter changes it, and it keeps `trim` from taking a last space off the text. */
static const char mark[] = "0isotile0goes0on0here0";

isotile_status sequel_mark(const json_t *request, json_t *variables, isotile_error *err) {
    const json_t *messages = json_object_get(variables, "messages");
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const json_t *content = json_object_get(last, "content");
    if (json_is_true(json_member(request, "add_generation_prompt")))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "continue_final_message and add_generation_prompt cannot both be true");
    if (!json_is_string(content) || json_object_get(last, "tool_calls"))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "continue_final_message needs a last message of text, without tool calls");
    json_t *marked =
        json_pack("s%+", json_string_value(content), json_string_length(content), mark);
    if (json_object_set_new(last, "content", marked) != 0 ||
        json_object_set_new(variables, "add_generation_prompt", json_false()) != 0)
        return error_no_memory(err);
    return ISOTILE_OK;
}

isotile_status sequel_cut(struct chat_prompt *prompt, isotile_error *err) {
    for (size_t end = prompt->text.size; end >= strlen(mark); end--) {
        size_t start = end - strlen(mark);
        if (memcmp(prompt->text.data + start, mark, strlen(mark)) != 0)
            continue;
        buf_truncate(&prompt->text, start);
        buf_truncate(&prompt->is_data, start);
        return ISOTILE_OK;
    }
    return error_set(err, ISOTILE_ERR_INVALID,
                     "the chat template leaves the last message out, so it cannot be continued");
}
