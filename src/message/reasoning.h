/* reasoning: parts a chat reply, as it streams, into the model's thinking and its answer.
 * Thinking is a block such as <think>...</think> that begins the reply, or that the template has
 * opened. The markers, and the white space around them, go to neither part. The result does not
 * depend on how the text is cut into pieces. */
#pragma once

#include "message/channels.h"
#include "text/tokenizer.h"

struct thought_markers {
    const char *opener, *closer;
    const char *label; /* may follow the opener, and is markup too */
};

enum {
    N_THOUGHT_MARKERS = 4
};

extern const struct thought_markers thought_markers[N_THOUGHT_MARKERS];

/* The marker that a prompt ends with, if any. */
struct prompt_ending {
    const struct thought_markers *open;
    bool has_closed;
    enum channel_place channel;
};

struct prompt_ending reasoning_read_text(const char *prompt, size_t n_bytes);
struct prompt_ending reasoning_read_prompt(const struct tokenizer *tokenizer, const int32_t *prompt,
                                           size_t n_prompt);

/* Under a grammar, a reader must take for a thought just what the grammar does. */
struct thought_rules {
    unsigned markers; /* a bit for each pair that can begin one */
    size_t most_lead; /* white space before the opener */
    size_t most_gap;  /* line breaks after the closer; with SIZE_MAX, any white space */
};

extern const struct thought_rules any_thought;

struct reasoning {
    enum {
        REASONING_UNDECIDED,
        REASONING_BEFORE_LABEL,
        REASONING_BEFORE_THOUGHT,
        REASONING_IN_THOUGHT,
        REASONING_BEFORE_ANSWER,
        REASONING_IN_ANSWER
    } state;
    const struct thought_markers *markers;
    struct thought_rules rules;
    size_t n_gap; /* white space that has been dropped after the closer */
    struct buf held;
};

/* `open` is NULL unless the prompt has begun a thought. */
void reasoning_init(struct reasoning *reasoning, const struct thought_markers *open,
                    struct thought_rules rules);
void reasoning_free(struct reasoning *reasoning);

/* Whether the text would open or close the thinking now. For models whose markers are control
 * tokens, which a reply does not spell by itself. */
bool reasoning_awaits(const struct reasoning *reasoning, const char *text, size_t n_bytes);

/* Without a grammar, Gemma 4 may open a thought again within its answer, where the label would be
 * left. If this control token is such an opener, it is awaited again. */
void reasoning_reconsider(struct reasoning *reasoning, struct span control);

/* Ends a thought that lacks its closer. */
void reasoning_cut(struct reasoning *reasoning, struct buf *thought, struct buf *answer);

/* Appends to each part what has become certain; with `is_last`, all the rest. */
void reasoning_add(struct reasoning *reasoning, const char *text, size_t n_bytes, bool is_last,
                   struct buf *thought, struct buf *answer);
