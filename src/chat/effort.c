#include "chat/effort.h"

#include "chat/signs.h"

#include <string.h>

enum effort {
    EFFORT_NONE,
    EFFORT_MINIMAL,
    EFFORT_LOW,
    EFFORT_MEDIUM,
    EFFORT_HIGH,
    EFFORT_XHIGH,
    EFFORT_MAX
};

static const char *const effort_names[] = {"none", "minimal", "low", "medium",
                                           "high", "xhigh",   "max"};

isotile_status effort_set_default(json_t **request, const char *effort, isotile_error *err) {
    if (!effort || json_member(*request, "reasoning_effort"))
        return ISOTILE_OK;
    if (json_is_array(*request) && !(*request = json_pack("{so}", "messages", *request)))
        return error_no_memory(err);
    if (json_is_object(*request) &&
        json_object_set_new(*request, "reasoning_effort", json_string_nocheck(effort)) != 0)
        return error_no_memory(err);
    return ISOTILE_OK;
}

/* A template may just print the word, and models have learnt only the three in the middle. So one
 * beyond those counts only if the template names it. */
static const char *nearest_known(const char *source, enum effort effort) {
    if (effort == EFFORT_XHIGH && !signs_quote(source, "xhigh"))
        effort = EFFORT_MAX;
    while (effort < EFFORT_LOW && !signs_quote(source, effort_names[effort]))
        effort++;
    while (effort > EFFORT_HIGH && !signs_quote(source, effort_names[effort]))
        effort--;
    return effort_names[effort];
}

isotile_status effort_add_variables(const char *source, const json_t *given, json_t *variables,
                                    isotile_error *err) {
    if (!given)
        return ISOTILE_OK;
    enum effort effort = EFFORT_NONE;
    while (effort < EFFORT_MAX && !json_is_word(given, effort_names[effort]))
        effort++;
    if (!json_is_word(given, effort_names[effort]))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "reasoning_effort must be none, minimal, low, medium, high, xhigh or max");
    bool thinks = effort != EFFORT_NONE;
    bool has_switch = strstr(source, "enable_thinking");
    const struct {
        const char *name;
        bool is_known;
        json_t *value;
    } settings[] = {
        {"reasoning_effort", strstr(source, "reasoning_effort"),
         json_string(nearest_known(source, effort))},
        {"enable_thinking", has_switch, json_boolean(thinks)},
        {"thinking", /* DeepSeek's */
         !has_switch &&
             (strstr(source, " thinking is defined") || strstr(source, " thinking is not defined")),
         json_boolean(thinks)},
        {"thinking_budget", !thinks && strstr(source, "thinking_budget"), json_integer(0)},
    };
    bool has_memory = true;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (settings[i].is_known && !json_member(variables, settings[i].name))
            has_memory &= json_object_set(variables, settings[i].name, settings[i].value) == 0;
        json_decref(settings[i].value);
    }
    return has_memory ? ISOTILE_OK : error_no_memory(err);
}
