#include "cli/lines.h"

#include "base/file.h"
#include "base/saved_text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef ISOTILE_HAVE_LIBEDIT
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#endif

struct lines {
    bool is_terminal;
    const char *prompt;
    char *plain;
    size_t plain_capacity;
    /* Gives a line with its end, or NULL with errno set, to 0 at the end of the input. */
    const char *(*next)(struct lines *lines, size_t *n_bytes);
#ifdef ISOTILE_HAVE_LIBEDIT
    EditLine *editor;
    History *history;
#endif
};

static const char *next_plain(struct lines *lines, size_t *n_bytes) {
    if (lines->is_terminal)
        fputs(lines->prompt, stderr);
    ssize_t length = getline(&lines->plain, &lines->plain_capacity, stdin);
    *n_bytes = (size_t)length;
    if (length >= 0)
        return lines->plain;
    errno = feof(stdin) ? 0 : errno;
    return NULL;
}

#ifdef ISOTILE_HAVE_LIBEDIT

enum {
    HISTORY_LINES = 1000
};

static const char *current_prompt(EditLine *editor) {
    void *lines;
    el_get(editor, EL_CLIENTDATA, &lines);
    return ((struct lines *)lines)->prompt;
}

static const char *next_edited(struct lines *lines, size_t *n_bytes) {
    int length;
    /* Without this, the prompt shows before the terminal is raw, and a quick Ctrl-D is lost. */
    el_set(lines->editor, EL_PREP_TERM, 1);
    const char *line = el_gets(lines->editor, &length);
    if (!line) {
        errno = length < 0 ? errno : 0;
        return NULL;
    }
    HistEvent event;
    if (line[0] != '\n')
        history(lines->history, &event, H_ENTER, line);
    *n_bytes = strlen(line);
    return line;
}

/* If this fails, lines are still read, only plainly. */
static void start_editor(struct lines *lines) {
    /* libedit drops what the locale cannot decode, and a container often sets no locale. */
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    lines->editor = el_init("isotile", stdin, stderr, stderr);
    lines->history = history_init();
    if (!lines->editor || !lines->history)
        return;
    HistEvent event;
    history(lines->history, &event, H_SETSIZE, HISTORY_LINES);
    history(lines->history, &event, H_SETUNIQUE, 1);
    el_set(lines->editor, EL_HIST, history, lines->history);
    el_set(lines->editor, EL_CLIENTDATA, lines);
    el_set(lines->editor, EL_PROMPT, current_prompt);
    el_set(lines->editor, EL_EDITOR, "emacs");
    el_set(lines->editor, EL_SIGNAL, 1);
    el_set(lines->editor, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_set(lines->editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(lines->editor, EL_BIND, "^I", "ed-insert", NULL); /* pasted code has tabs */
    el_source(lines->editor, NULL);
    lines->next = next_edited;
}

static void stop_editor(struct lines *lines) {
    if (lines->editor)
        el_end(lines->editor);
    if (lines->history)
        history_end(lines->history);
}

#else

static void start_editor(struct lines *lines) {
    (void)lines;
}

static void stop_editor(struct lines *lines) {
    (void)lines;
}

#endif

isotile_status lines_open(struct lines **lines, isotile_error *err) {
    struct lines *opened = *lines = calloc(1, sizeof *opened);
    if (!opened)
        return error_no_memory(err);
    opened->is_terminal = isatty(STDIN_FILENO);
    opened->next = next_plain;
    if (opened->is_terminal && isatty(STDERR_FILENO))
        start_editor(opened);
    return ISOTILE_OK;
}

void lines_close(struct lines *lines) {
    if (!lines)
        return;
    stop_editor(lines);
    free(lines->plain);
    free(lines);
}

isotile_status lines_read(struct lines *lines, const char *prompt, struct buf *text,
                          enum line_event *event, isotile_error *err) {
    lines->prompt = prompt;
    size_t n_bytes;
    const char *line = lines->next(lines, &n_bytes);
    if (!line) {
        int failure = errno;
        if (lines->is_terminal)
            fputc('\n', stderr);
        *event = failure == EINTR ? LINE_ABANDONED : LINE_END;
        return failure && failure != EINTR ? file_error(err, "read", "standard input", failure)
                                           : ISOTILE_OK;
    }
    if (!lines->is_terminal)
        TRY(saved_text_check_width(line, n_bytes, "standard input", err));
    size_t start = text->size;
    buf_append(text, line, n_bytes);
    saved_text_clean(text, start);
    if (text->size > start && text->data[text->size - 1] == '\n')
        buf_truncate(text, text->size - 1);
    *event = LINE_READ;
    return text->failed ? error_no_memory(err) : ISOTILE_OK;
}
