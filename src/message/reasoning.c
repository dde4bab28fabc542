#include "message/reasoning.h"

#include "base/ascii.h"
#include "message/scan.h"

#include <string.h>

const struct thought_markers thought_markers[N_THOUGHT_MARKERS] = {
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"},
    {"<seed:think>", "</seed:think>"},
    {"<|channel>", "<channel|>", "thought"},
};

const struct thought_rules any_thought = {(1u << N_THOUGHT_MARKERS) - 1, SIZE_MAX, SIZE_MAX};

static size_t without_last_spaces(const char *text, size_t n_bytes) {
    while (n_bytes > 0 && ascii_is_space(text[n_bytes - 1]))
        n_bytes--;
    return n_bytes;
}

/* Whether the text and the marker agree as far as both go. */
static bool may_be(const char *text, size_t n_bytes, const char *marker) {
    return memcmp(text, marker, min_size(n_bytes, strlen(marker))) == 0;
}

static bool ends_with_opening(struct span text, const struct thought_markers *markers) {
    if (markers->label && span_ends_with(text, span_of(markers->label)))
        text.n_bytes -= strlen(markers->label);
    return span_ends_with(text, span_of(markers->opener));
}

struct prompt_ending reasoning_read_text(const char *prompt, size_t n_bytes) {
    struct span text = {prompt, without_last_spaces(prompt, n_bytes)};
    struct prompt_ending ending = {.channel = channels_after(text)};
    for (size_t i = 0; i < N_THOUGHT_MARKERS; i++) {
        if (ends_with_opening(text, &thought_markers[i]))
            ending.open = &thought_markers[i];
        ending.has_closed |= span_ends_with(text, span_of(thought_markers[i].closer));
    }
    return ending;
}

static struct prompt_ending read_tail(const struct tokenizer *tokenizer, const int32_t *prompt,
                                      size_t n_prompt) {
    char tail[64];
    size_t start = sizeof tail;
    for (size_t i = n_prompt; i-- > 0 && start > 0;) {
        size_t n_bytes;
        const char *bytes = tokenizer_bytes(tokenizer, prompt[i], &n_bytes);
        n_bytes = start == sizeof tail ? without_last_spaces(bytes, n_bytes) : n_bytes;
        while (n_bytes > 0 && start > 0)
            tail[--start] = bytes[--n_bytes];
    }
    return reasoning_read_text(tail + start, sizeof tail - start);
}

/* A prompt may also end within a message that the client has begun. */
struct prompt_ending reasoning_read_prompt(const struct tokenizer *tokenizer, const int32_t *prompt,
                                           size_t n_prompt) {
    struct prompt_ending ending = read_tail(tokenizer, prompt, n_prompt);
    if (ending.channel != CHANNELS_UNUSED)
        return ending;
    while (n_prompt > 0 && !tokenizer_is_control(tokenizer, prompt[n_prompt - 1]))
        n_prompt--;
    if (read_tail(tokenizer, prompt, n_prompt).channel == CHANNELS_IN_ANSWER)
        ending.channel = CHANNELS_IN_ANSWER;
    return ending;
}

void reasoning_init(struct reasoning *reasoning, const struct thought_markers *open,
                    struct thought_rules rules) {
    *reasoning =
        (struct reasoning){open ? REASONING_BEFORE_THOUGHT : REASONING_UNDECIDED, open, rules};
}

void reasoning_free(struct reasoning *reasoning) {
    buf_free(&reasoning->held);
}

static bool is_thinking(const struct reasoning *reasoning) {
    return reasoning->state > REASONING_UNDECIDED && reasoning->state < REASONING_BEFORE_ANSWER;
}

bool reasoning_awaits(const struct reasoning *reasoning, const char *text, size_t n_bytes) {
    struct span control = {text, n_bytes};
    if (is_thinking(reasoning))
        return span_is(control, reasoning->markers->closer);
    bool is_at_start = reasoning->state == REASONING_UNDECIDED &&
                       without_last_spaces(reasoning->held.data, reasoning->held.size) == 0;
    for (size_t i = 0; is_at_start && i < N_THOUGHT_MARKERS; i++)
        if ((reasoning->rules.markers >> i & 1) && span_is(control, thought_markers[i].opener))
            return true;
    return false;
}

void reasoning_reconsider(struct reasoning *reasoning, struct span control) {
    for (size_t i = 0; i < N_THOUGHT_MARKERS; i++)
        if (thought_markers[i].label && span_is(control, thought_markers[i].opener) &&
            !is_thinking(reasoning) && reasoning->rules.most_lead == SIZE_MAX)
            reasoning->state = REASONING_UNDECIDED;
}

/* The steps below take the text that is held, and return how much of it they have used. */

static size_t first_spaces(const char *text, size_t n_bytes) {
    size_t n = 0;
    while (n < n_bytes && ascii_is_space(text[n]))
        n++;
    return n;
}

static size_t decide(struct reasoning *reasoning, const char *text, size_t n_bytes, bool is_last) {
    size_t start = first_spaces(text, n_bytes), n_left = n_bytes - start;
    for (size_t i = 0; i < N_THOUGHT_MARKERS && start <= reasoning->rules.most_lead; i++) {
        size_t n_opener = strlen(thought_markers[i].opener);
        if (!(reasoning->rules.markers >> i & 1) ||
            !may_be(text + start, n_left, thought_markers[i].opener) ||
            (n_left < n_opener && is_last))
            continue;
        if (n_left < n_opener)
            return 0;
        reasoning->markers = &thought_markers[i];
        reasoning->state =
            thought_markers[i].label ? REASONING_BEFORE_LABEL : REASONING_BEFORE_THOUGHT;
        return start + n_opener;
    }
    reasoning->state = REASONING_IN_ANSWER;
    return 0;
}

static size_t pass_label(struct reasoning *reasoning, const char *text, size_t n_bytes) {
    const char *label = reasoning->markers->label;
    bool has_label = may_be(text, n_bytes, label);
    if (has_label && n_bytes < strlen(label))
        return 0;
    reasoning->state = REASONING_BEFORE_THOUGHT;
    return has_label ? strlen(label) : 0;
}

static size_t think(struct reasoning *reasoning, const char *text, size_t n_bytes, bool is_last,
                    struct buf *thought) {
    const char *closer = reasoning->markers->closer;
    size_t n_closer = strlen(closer), end = 0;
    while (end < n_bytes &&
           (!may_be(text + end, n_bytes - end, closer) || (is_last && n_bytes - end < n_closer)))
        end++;
    size_t n_certain = without_last_spaces(text, end);
    buf_append(thought, text, n_certain);
    if (n_bytes - end < n_closer)
        return n_certain;
    reasoning->state = REASONING_BEFORE_ANSWER;
    return end + n_closer;
}

static size_t pass_gap(struct reasoning *reasoning, const char *text, size_t n_bytes) {
    size_t n = reasoning->rules.most_gap == SIZE_MAX ? first_spaces(text, n_bytes) : 0;
    for (; n < n_bytes && text[n] == '\n' && reasoning->n_gap < reasoning->rules.most_gap; n++)
        reasoning->n_gap++;
    reasoning->state = n < n_bytes ? REASONING_IN_ANSWER : REASONING_BEFORE_ANSWER;
    return n;
}

void reasoning_add(struct reasoning *reasoning, const char *text, size_t n_bytes, bool is_last,
                   struct buf *thought, struct buf *answer) {
    struct buf *held = &reasoning->held;
    buf_append(held, text, n_bytes);
    answer->failed |= held->failed;
    if (held->failed || held->size == 0)
        return;
    size_t at = 0, size = held->size;
    if (reasoning->state == REASONING_UNDECIDED)
        at += decide(reasoning, held->data, size, is_last);
    if (reasoning->state == REASONING_BEFORE_LABEL)
        at += pass_label(reasoning, held->data + at, size - at);
    if (reasoning->state == REASONING_BEFORE_THOUGHT) {
        at += first_spaces(held->data + at, size - at);
        reasoning->state = at < size ? REASONING_IN_THOUGHT : REASONING_BEFORE_THOUGHT;
    }
    if (reasoning->state == REASONING_IN_THOUGHT)
        at += think(reasoning, held->data + at, size - at, is_last, thought);
    if (reasoning->state == REASONING_BEFORE_ANSWER)
        at += pass_gap(reasoning, held->data + at, size - at);
    if (reasoning->state == REASONING_IN_ANSWER) {
        buf_append(answer, held->data + at, size - at);
        at = size;
    }
    buf_drop_front(held, at);
}

void reasoning_cut(struct reasoning *reasoning, struct buf *thought, struct buf *answer) {
    if (!is_thinking(reasoning))
        return;
    reasoning_add(reasoning, "", 0, true, thought, answer);
    buf_truncate(&reasoning->held, 0);
    reasoning->state = REASONING_IN_ANSWER;
}
