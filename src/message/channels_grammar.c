#include "message/channels.h"

struct channel_roots channels_expr(struct draft *draft, const struct trie *trie,
                                   struct channel_plan plan) {
    const struct call_format *format = plan.format;
    struct expr *in_header = expr_rule(draft, NULL);
    struct expr *next = expr_rule(
        draft,
        SEQUENCE(draft, call_pattern_expr(draft, format, trie, END_MARK "!" START_MARK "assistant"),
                 in_header));
    struct expr *in_thought = expr_rule(draft, SEQUENCE(draft, expr_any_text(draft), next));
    const struct {
        bool is_allowed;
        const char *header;
        struct expr *rest;
    } messages[] = {
        {plan.may_think, CHANNEL_MARK "analysis" MESSAGE_MARK, in_thought},
        {plan.has_preambles, CHANNEL_MARK "commentary" MESSAGE_MARK,
         SEQUENCE(draft, expr_any_text(draft), expr_optional(draft, next))},
        {true, CHANNEL_MARK "final(~json)( <|constrain|> json)" MESSAGE_MARK, plan.answer},
    };
    in_header->body = plan.calls;
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        if (messages[i].is_allowed)
            in_header->body =
                CHOICE(draft, in_header->body,
                       SEQUENCE(draft, call_pattern_expr(draft, format, trie, messages[i].header),
                                messages[i].rest));
    return (struct channel_roots){in_header, in_thought};
}
