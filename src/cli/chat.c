/* isotile chat: a conversation. */
#include "cli/answer.h"
#include "cli/lines.h"
#include "cli/print.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

struct chat {
    const struct options *options;
    struct cli_model model;
    struct lines *lines;
    struct buf typed;
    json_t *messages;
    bool is_over;
};

/* ---- Words that begin with a slash ---- */

static void keep_first_messages(struct chat *chat, size_t n_messages) {
    while (json_array_size(chat->messages) > n_messages)
        json_array_remove(chat->messages, json_array_size(chat->messages) - 1);
}

static void clear(struct chat *chat) {
    keep_first_messages(chat, chat->options->system ? 1 : 0);
    print_note("The chat starts anew.");
}

static void leave(struct chat *chat) {
    chat->is_over = true;
}

static void show_help(struct chat *chat);

static const struct {
    const char *word, *help;
    void (*act)(struct chat *chat);
} actions[] = {
    {"/clear", "forget the chat so far", clear},
    {"/exit", "end the chat, as Ctrl-D does", leave},
    {"/help", "show this list", show_help},
};

static void show_help(struct chat *chat) {
    (void)chat;
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        print_note("  %-8s%s", actions[i].word, actions[i].help);
    print_note("Ctrl-C stops an answer. A \\ at the end of a line continues the message.");
}

/* Only a lone word counts, so a message may begin with a path. */
static bool act_on_word(struct chat *chat) {
    const char *text = chat->typed.data;
    size_t length = text[0] == '/' ? 1 + strspn(text + 1, "abcdefghijklmnopqrstuvwxyz?") : 0;
    if (!length || text[length + strspn(text + length, " \t")])
        return false;
    buf_truncate(&chat->typed, length);
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(text, actions[i].word) == 0) {
            actions[i].act(chat);
            return true;
        }
    }
    print_note("There is no %s; there are:", text);
    show_help(chat);
    return true;
}

/* ---- Turns ---- */

/* Leaves `typed` empty if the message was abandoned. */
static isotile_status read_message(struct chat *chat, isotile_error *err) {
    struct buf *typed = &chat->typed;
    buf_truncate(typed, 0);
    for (const char *prompt = "> ";; prompt = "  ") {
        enum line_event event;
        TRY(lines_read(chat->lines, prompt, typed, &event, err));
        chat->is_over = event == LINE_END;
        if (event == LINE_ABANDONED)
            buf_truncate(typed, 0);
        if (event != LINE_READ || !typed->size || typed->data[typed->size - 1] != '\\')
            return ISOTILE_OK;
        typed->data[typed->size - 1] = '\n';
    }
}

static isotile_status generate(struct chat *chat, struct answer *answer, isotile_error *err) {
    TRY(messages_add(chat->messages, "user", chat->typed.data, chat->typed.size, err));
    struct prompt prompt = {0};
    isotile_status status = cli_model_render_messages(&chat->model, chat->messages, &prompt, err);
    if (status == ISOTILE_OK)
        status = answer_generate(chat->options, &chat->model, &prompt, NULL, &(struct npy){0},
                                 answer, err);
    if (status == ISOTILE_ERR_CONTEXT)
        print_note("With that message the chat has %zu tokens, but the context holds %" PRIu64
                   ". It was left out: send a shorter one, or start anew with /clear.",
                   prompt.n_tokens, chat->model.info.context);
    prompt_free(&prompt);
    return status;
}

static isotile_status take_turn(struct chat *chat, isotile_error *err) {
    size_t n_before = json_array_size(chat->messages);
    struct answer answer = {0};
    isotile_status status = generate(chat, &answer, err);
    bool is_refused = status == ISOTILE_ERR_INVALID && json_array_size(chat->messages) == n_before;
    if (is_refused)
        print_note("%s", err->message);
    if (status == ISOTILE_OK && answer.finish == ISOTILE_FINISH_NONE)
        print_note(answer.n_tokens ? "Stopped." : "Stopped, and that message was left out.");

    if (status == ISOTILE_OK && answer.n_tokens) {
        if (answer.fills_context)
            print_note("The answer was cut off: the context of %" PRIu64
                       " tokens is full. Start anew with /clear.",
                       chat->model.info.context);
        answer_print_statistics(&answer);
        const struct buf *content = answer.parts.reader ? &answer.parts.answer : &answer.text;
        status = messages_add(chat->messages, "assistant", content->data, content->size, err);
    } else {
        keep_first_messages(chat, n_before); /* many templates insist that the roles alternate */
    }
    answer_free(&answer);
    return is_refused || status == ISOTILE_ERR_CONTEXT ? ISOTILE_OK : status;
}

static void on_interrupt(int signal_number) {
    (void)signal_number;
    answer_interrupt();
}

static isotile_status converse(struct chat *chat, isotile_error *err) {
    TRY(messages_create(chat->options, &chat->messages, err));
    TRY(cli_model_open(chat->options, &chat->model, err));
    if (!cli_model_has_template(&chat->model))
        return error_set(err, ISOTILE_ERR_TEMPLATE,
                         "%s has no chat template; use an instruction-tuned model, give "
                         "--template, or continue a text with `isotile run`",
                         chat->options->model);
    TRY(lines_open(&chat->lines, err));
    bool is_terminal = isatty(STDIN_FILENO);
    if (is_terminal)
        print_note("Type a message, or /help. Ctrl-C stops an answer, and Ctrl-D ends the chat.");

    /* While a script's next line is awaited, Ctrl-C ends the program as it would any other. */
    struct sigaction usual, catching = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, NULL, &usual);
    while (!chat->is_over) {
        sigaction(SIGINT, is_terminal ? &catching : &usual, NULL);
        TRY(read_message(chat, err));
        sigaction(SIGINT, &catching, NULL);
        bool is_blank = !chat->typed.size || strspn(chat->typed.data, " \t\n") == chat->typed.size;
        if (!is_blank && !act_on_word(chat))
            TRY(take_turn(chat, err));
    }
    return ISOTILE_OK;
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct chat chat = {.options = options};
    isotile_status status = converse(&chat, err);
    json_decref(chat.messages);
    buf_free(&chat.typed);
    lines_close(chat.lines);
    cli_model_close(&chat.model);
    return status;
}

const struct command chat_command = {
    .name = "chat",
    .operands = "MODEL",
    .summary = "have a conversation",
    .details = "Answers each line of standard input, remembering the chat so far. Ctrl-C stops an\n"
               "answer and keeps the chat, Ctrl-D ends it, and /clear starts anew.\n",
    .examples = "  isotile chat " EXAMPLE_MODEL "\n"
                "  isotile chat ./model.gguf --system \"Answer in French.\" --temperature 0.7\n",
    .groups =
        FLAGS_SYSTEM | FLAGS_TEMPLATE | FLAGS_HELP | FLAGS_SAMPLING | FLAGS_ENGINE | FLAGS_RANKS,
    .run = run,
};
