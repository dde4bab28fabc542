#include "message/reader.h"

#include "message/call_reader.h"
#include "message/scan.h"

#include <stdio.h>
#include <stdlib.h>

struct queued_piece {
    isotile_piece_kind kind;
    size_t start, n_bytes; /* in `texts` */
};

struct reader {
    const struct tokenizer *tokenizer;
    struct form *form;
    bool hides_controls; /* the outputs' text lacks them */
    struct reasoning reasoning;
    struct channel_reader channels; /* if in use, in place of that */
    struct buf thought, answer;
    struct buf callable; /* the text that may have calls */
    struct call_reader calls;

    struct queued_piece *queue;
    size_t n_queued, n_taken, queue_capacity;
    struct buf texts;

    struct digest id_seed;
    uint32_t choice, n_calls;
    char call_id[32];
};

static void enqueue(void *context, isotile_piece_kind kind, struct span text) {
    struct reader *reader = context;
    if (text.n_bytes == 0 && kind != ISOTILE_PIECE_CALL_END)
        return;
    if (ARRAY_RESERVE(reader->queue, reader->queue_capacity, reader->n_queued + 1))
        reader->queue[reader->n_queued++] =
            (struct queued_piece){kind, reader->texts.size, text.n_bytes};
    else
        reader->texts.failed = true;
    buf_append(&reader->texts, text.bytes, text.n_bytes);
    buf_putc(&reader->texts, '\0');
}

/* An id goes back into the next prompt, so a random one would make a chat unrepeatable. */
static struct digest seed_ids(const int32_t *prompt, size_t n_prompt,
                              const isotile_sampling *sampling) {
    uint64_t seed = sampling->seed;
    if (!sampling->has_seed)
        randombytes_buf(&seed, sizeof seed);
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add_u64(&hasher, seed);
    hasher_add_field(&hasher, prompt, n_prompt * sizeof *prompt);
    return hasher_finish(&hasher);
}

static const char *next_call_id(struct reader *reader) {
    static const char alphabet[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    struct hasher hasher;
    hasher_init(&hasher);
    hasher_add(&hasher, &reader->id_seed, sizeof reader->id_seed);
    hasher_add_u64(&hasher, (uint64_t)reader->choice << 32 | reader->n_calls++);
    struct digest digest = hasher_finish(&hasher);
    char characters[CALL_ID_CHARACTERS + 1] = "";
    for (size_t i = 0; i < CALL_ID_CHARACTERS; i++)
        characters[i] = alphabet[digest.bytes[i] % (sizeof alphabet - 1)];
    snprintf(reader->call_id, sizeof reader->call_id, "%s%s",
             reader->calls.rules->format->id_prefix, characters);
    return reader->call_id;
}

isotile_status reader_create(const struct tokenizer *tokenizer, struct form *form,
                             const int32_t *prompt, size_t n_prompt,
                             const isotile_sampling *sampling, struct reader **out,
                             isotile_error *err) {
    struct reader *reader = *out = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory(err);
    reader->tokenizer = tokenizer;
    reader->hides_controls = !sampling->keep_special;
    struct prompt_ending ending = reasoning_read_prompt(tokenizer, prompt, n_prompt);
    struct thought_rules rules = form ? form->thoughts : any_thought;
    rules.markers = form && ending.has_closed ? 0 : rules.markers;
    reasoning_init(&reader->reasoning, rules.most_gap ? ending.open : NULL, rules);
    reader->channels.place = form ? form_first_channel(form, ending) : ending.channel;
    if (form && form->calls.format) {
        reader->channels.takes_calls = true;
        reader->form = (struct form *)grammar_retain(&form->grammar);
        reader->calls = (struct call_reader){
            &form->calls, enqueue, reader, form->has_channels ? CALLS_BEFORE_NAME : CALLS_AT_START};
        reader->id_seed = seed_ids(prompt, n_prompt, sampling);
    }
    return ISOTILE_OK;
}

void reader_destroy(struct reader *reader) {
    if (!reader)
        return;
    reasoning_free(&reader->reasoning);
    call_reader_free(&reader->calls);
    buf_free(&reader->thought);
    buf_free(&reader->answer);
    buf_free(&reader->callable);
    buf_free(&reader->channels.held);
    buf_free(&reader->texts);
    free(reader->queue);
    grammar_release((struct grammar *)reader->form);
    free(reader);
}

static bool is_call_marker(const struct reader *reader, struct span text) {
    const struct call_format *format = reader->form ? reader->form->calls.format : NULL;
    for (size_t i = 0; format && i < COUNT_OF(format->markers) && format->markers[i]; i++)
        if (span_is(text, format->markers[i]))
            return true;
    return false;
}

static struct channel_texts texts_of(struct reader *reader) {
    return (struct channel_texts){&reader->thought, &reader->answer, &reader->callable};
}

/* Where what is no thought goes, without channels. */
static struct buf *rest_of(struct reader *reader) {
    return reader->form ? &reader->callable : &reader->answer;
}

static void add_text(struct reader *reader, struct span text, bool is_last) {
    if (reader->channels.place != CHANNELS_UNUSED)
        channels_add(&reader->channels, text, is_last, texts_of(reader));
    else
        reasoning_add(&reader->reasoning, text.bytes, text.n_bytes, is_last, &reader->thought,
                      rest_of(reader));
}

/* Whether a control token is markup. */
static bool meet_control(struct reader *reader, struct span control) {
    if (reader->channels.place != CHANNELS_UNUSED)
        return channels_meet(&reader->channels, control, texts_of(reader));
    reasoning_reconsider(&reader->reasoning, control);
    if (!is_call_marker(reader, control))
        return reasoning_awaits(&reader->reasoning, control.bytes, control.n_bytes);
    if (reader->form->calls.format->may_cut_thought)
        reasoning_cut(&reader->reasoning, &reader->thought, rest_of(reader));
    return true;
}

/* Markup is read as text, also where the output has left its control token out. An end token is no
 * markup. */
static void add_output(struct reader *reader, const isotile_output *output) {
    struct span text = {output->text, output->n_bytes}, control = span_of("");
    if (tokenizer_is_control(reader->tokenizer, output->token) &&
        output->finish != ISOTILE_FINISH_STOP)
        control.bytes = tokenizer_bytes(reader->tokenizer, output->token, &control.n_bytes);
    if (!reader->hides_controls) {
        control.n_bytes = span_ends_with(text, control) ? control.n_bytes : 0;
        text.n_bytes -= control.n_bytes;
    }
    add_text(reader, text, false);
    if (!meet_control(reader, control) && reader->hides_controls)
        control.n_bytes = 0;
    add_text(reader, control, output->finish != ISOTILE_FINISH_NONE);
}

isotile_status reader_add(struct reader *reader, const isotile_output *output, isotile_error *err) {
    struct buf *thought = &reader->thought, *answer = &reader->answer,
               *callable = &reader->callable;
    if (output->is_prompt)
        return ISOTILE_OK;
    if (reader->n_taken == reader->n_queued) {
        reader->n_taken = reader->n_queued = 0;
        buf_truncate(&reader->texts, 0);
    }
    reader->choice = output->choice;
    buf_truncate(thought, 0);
    buf_truncate(answer, 0);
    buf_truncate(callable, 0);
    add_output(reader, output);
    enqueue(reader, ISOTILE_PIECE_THOUGHT, (struct span){thought->data, thought->size});
    enqueue(reader, ISOTILE_PIECE_ANSWER, (struct span){answer->data, answer->size});
    bool has_memory = !reader->form ||
                      call_reader_add(&reader->calls, (struct span){callable->data, callable->size},
                                      output->finish != ISOTILE_FINISH_NONE);
    if (has_memory && !thought->failed && !answer->failed && !callable->failed &&
        !reader->texts.failed)
        return ISOTILE_OK;
    reader->n_queued = reader->n_taken;
    return error_no_memory(err);
}

bool reader_next(struct reader *reader, isotile_piece *piece) {
    if (reader->n_taken == reader->n_queued)
        return false;
    struct queued_piece queued = reader->queue[reader->n_taken++];
    *piece =
        (isotile_piece){.kind = queued.kind,
                        .text = reader->texts.data + queued.start,
                        .n_bytes = queued.n_bytes,
                        .call_id = queued.kind == ISOTILE_PIECE_CALL ? next_call_id(reader) : NULL};
    return true;
}
