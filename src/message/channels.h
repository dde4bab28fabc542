/* channels: Harmony, the format of gpt-oss. A reply is a row of messages, each with a header:
 *
 *     <|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant
 *     <|channel|>commentary<|message|>PREAMBLE<|end|><|start|>assistant
 *     <|channel|>final<|message|>ANSWER
 *
 * Any number of thoughts and preambles come before the answer, or before calls, which are messages
 * whose header names a recipient. A preamble is meant for the user, so it counts as answer. */
#pragma once

#include "base/buf.h"
#include "message/call_format.h"

#define CHANNEL_MARK "<|channel|>"
#define MESSAGE_MARK "<|message|>"
#define END_MARK "<|end|>"
#define START_MARK "<|start|>"
#define RECIPIENT "to=functions."

enum channel_place {
    CHANNELS_UNUSED,
    CHANNELS_BEFORE_HEADER, /* where a model without a grammar may write none */
    CHANNELS_IN_HEADER,
    CHANNELS_IN_THOUGHT,
    CHANNELS_IN_PREAMBLE,
    CHANNELS_IN_ANSWER,
    CHANNELS_IN_CALLS
};

/* Where the reply begins, after a prompt that ends so. */
enum channel_place channels_after(struct span prompt);

/* ---- The grammar ---- */

struct channel_plan {
    const struct call_format *format;
    struct expr *answer, *calls; /* either may match nothing */
    bool may_think, has_preambles;
};

struct channel_roots {
    struct expr *in_header, *in_thought;
};

struct channel_roots channels_expr(struct draft *draft, const struct trie *trie,
                                   struct channel_plan plan);

/* ---- The reader, whose result does not depend on how the text is cut into pieces ---- */

/* Set the first two fields in a zeroed struct. */
struct channel_reader {
    enum channel_place place;
    bool takes_calls; /* if not, a message to a tool is a thought, since nobody will get it */
    bool has_thought, has_answer, is_within_message;
    struct buf held; /* the owner frees it */
};

struct channel_texts {
    struct buf *thought, *answer;
    struct buf *calls; /* all from the first RECIPIENT on */
};

/* Appends to each part what has become certain; with `is_last`, all the rest. */
void channels_add(struct channel_reader *reader, struct span text, bool is_last,
                  struct channel_texts out);

/* Whether a control token is markup, whose text must be added next. Unlike that text, the token can
 * end any message, so an answer may quote the markers. */
bool channels_meet(struct channel_reader *reader, struct span control, struct channel_texts out);
