#include "message/call_format.h"

#include "message/bare.h"
#include "message/channels.h"

#include <string.h>

#define JSON_NAME "{ \"name\": \""

/* A template's format is the first whose signs fit it. */
static const struct call_format formats[] = {
    {"gemma4", .signs = {"<|tool_call>"},
     .markers = {"<|tool_call>", "<tool_call|>", BARE_QUOTE, "<|tool_response>"},
     .openings = {"<|tool_call>!call:"}, .after_name = "", .after_arguments = "<tool_call|>",
     .between = "\n<|tool_call>call:", .end = "(<|tool_response>)", .name_follows = {"call:"},
     .id_prefix = "call_", .notation = NOTATION_BARE, .may_cut_thought = true},
    {"harmony", .signs = {CHANNEL_MARK},
     .markers = {CHANNEL_MARK, MESSAGE_MARK, END_MARK, START_MARK, "<|constrain|>", "<|call|>"},
     .openings = {" " RECIPIENT "!", CHANNEL_MARK "commentary~" RECIPIENT "!",
                  CHANNEL_MARK "analysis~" RECIPIENT "!"},
     .after_name = "(" CHANNEL_MARK "commentary)(" CHANNEL_MARK "analysis)(~json)(~code)"
                   "( <|constrain|> json) " MESSAGE_MARK,
     .after_arguments = "",
     .between = END_MARK START_MARK "assistant(" CHANNEL_MARK "commentary)~" RECIPIENT,
     .end = "(<|call|>)", .name_follows = {RECIPIENT}, .id_prefix = "call_", .has_channels = true},
    {"qwen-xml", .signs = {PARAMETER_OPENER}, .markers = {"<tool_call>", "</tool_call>"},
     .openings = {"<tool_call>!\n<function=", "<function=!"}, .after_name = ">\n",
     .after_arguments = "</function>\n</tool_call>", .between = "\n<tool_call>\n<function=",
     .end = "", .name_follows = {"<function="}, .id_prefix = "call_", .notation = NOTATION_TAGGED},
    {"hermes", .signs = {"<tool_call>"}, .other_sign = "<arg_key>",
     .markers = {"<tool_call>", "</tool_call>"}, .openings = {"<tool_call>!\n" JSON_NAME},
     .after_name = "\", \"arguments\": ", .after_arguments = " }\n</tool_call>",
     .between = "\n<tool_call>\n" JSON_NAME, .end = "", .name_follows = {"\"name\"", "\""},
     .id_prefix = "call_"},
    {"llama3", .signs = {"<|python_tag|>", "ipython", "\"name\": function name"},
     .sign_of_single = "only supports single tool-calls", .markers = {"<|python_tag|>"},
     .openings = {" <|python_tag|>!{ (\"type\": \"function\", )\"name\": \"", " " JSON_NAME,
                  " { \"type\": \"function\", \"name\": \""},
     .after_name = "\", \"parameters\":! ", .after_arguments = " }", .between = "; " JSON_NAME,
     .end = "", .name_follows = {"\"name\"", "\""}, .id_prefix = "call_", .is_only_at_start = true},
    {"mistral-v11", .signs = {"[ARGS]"}, .markers = {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
     .openings = {"[TOOL_CALLS]!"}, .after_name = "([CALL_ID]#)[ARGS]", .after_arguments = "",
     .between = "[TOOL_CALLS]", .end = "", .name_follows = {"[TOOL_CALLS]"}, .id_prefix = ""},
    {"mistral", .signs = {"[TOOL_CALLS]"}, .markers = {"[TOOL_CALLS]"},
     .openings = {"[TOOL_CALLS]! [ " JSON_NAME},
     .after_name = "\", \"arguments\": ", .after_arguments = "(, \"id\": \"#\") }",
     .between = ", " JSON_NAME, .end = " ]", .name_follows = {"\"name\"", "\""}, .id_prefix = ""},
};

const struct call_format *call_format_named(struct draft *draft, const char *name) {
    const char *names = "";
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
        names = draft_format(draft, "%s%s%s", names, i ? ", " : "", formats[i].name);
    }
    draft_fail(draft, ISOTILE_ERR_INVALID, "there is none named \"%.40s\"; there are %s", name,
               names);
}

const struct call_format *call_format_of_template(const char *source) {
    for (const struct call_format *format = formats; format < formats + COUNT_OF(formats); format++)
        for (size_t i = 0; i < COUNT_OF(format->signs) && format->signs[i]; i++)
            if (strstr(source, format->signs[i]) &&
                !(format->other_sign && strstr(source, format->other_sign)))
                return format;
    return NULL;
}

struct expr *control_expr(struct draft *draft, const struct trie *trie, const char *marker) {
    int32_t token = trie_find_control(trie, (struct span){marker, strlen(marker)});
    return token < 0 ? NULL : expr_make(draft, (struct expr){EXPR_TOKEN, .low = (uint32_t)token});
}

struct expr *marker_expr(struct draft *draft, const struct trie *trie, const char *marker) {
    struct expr *spelled = expr_text(draft, marker), *token = control_expr(draft, trie, marker);
    return token ? CHOICE(draft, spelled, token) : spelled;
}

static const char *marker_at(const struct call_format *format, const char *text) {
    for (size_t i = 0; i < COUNT_OF(format->markers) && format->markers[i]; i++)
        if (str_starts_with(text, format->markers[i]))
            return format->markers[i];
    return NULL;
}

struct expr *call_pattern_expr(struct draft *draft, const struct call_format *format,
                               const struct trie *trie, const char *pattern) {
    expr_list items = {0};
    for (size_t n_used; *pattern && *pattern != ')'; pattern += n_used) {
        const char *marker = marker_at(format, pattern);
        n_used = marker ? strlen(marker) : *pattern == '(' ? strcspn(pattern, ")") + 1 : 1;
        struct expr *item;
        if (marker)
            item = marker_expr(draft, trie, marker);
        else if (*pattern == '(')
            item = expr_optional(draft, call_pattern_expr(draft, format, trie, pattern + 1));
        else if (*pattern == '#')
            item = expr_repeat(draft, expr_ascii(draft, "azAZ09"), CALL_ID_CHARACTERS,
                               CALL_ID_CHARACTERS);
        else if (*pattern == '~')
            item = expr_text(draft, " ");
        else if (*pattern == ' ' || *pattern == '\n')
            item = expr_repeat(draft, expr_ascii(draft, "  \n\n"), 0, MOST_PATTERN_SPACES);
        else
            item =
                *pattern == '!' ? expr_commit(draft) : expr_span(draft, (struct span){pattern, 1});
        LIST_PUSH(draft, items, item);
    }
    return expr_join(draft, EXPR_SEQUENCE, items.items, items.n);
}
