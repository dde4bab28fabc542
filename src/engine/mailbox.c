#include "engine/mailbox.h"

#include "base/clock.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

struct letter {
    struct letter *next;
    isotile_output output;
    isotile_logprob top[]; /* and then the text */
};

void mailbox_init(struct mailbox *mailbox, isotile_notify_fn notify, void *notify_user) {
    *mailbox =
        (struct mailbox){.last = &mailbox->first, .notify = notify, .notify_user = notify_user};
    system_init_condition(&mailbox->has_news);
    pthread_mutex_init(&mailbox->lock, NULL);
}

static void letter_free(struct letter *letter) {
    if (letter)
        free((float *)letter->output.logits);
    free(letter);
}

void mailbox_free(struct mailbox *mailbox) {
    letter_free(mailbox->shown);
    for (struct letter *letter = mailbox->first, *next; letter; letter = next) {
        next = letter->next;
        letter_free(letter);
    }
    pthread_cond_destroy(&mailbox->has_news);
    pthread_mutex_destroy(&mailbox->lock);
}

/* The caller holds the lock. */
static void announce(struct mailbox *mailbox) {
    pthread_cond_signal(&mailbox->has_news);
    if (mailbox->notify)
        mailbox->notify(mailbox->notify_user);
}

bool mailbox_put(struct mailbox *mailbox, const isotile_output *output, bool is_last) {
    size_t top_bytes = output->n_top * sizeof *output->top;
    struct letter *letter = calloc(1, sizeof *letter + top_bytes + output->n_bytes + 1);
    if (!letter) {
        free((float *)output->logits);
        return false;
    }
    letter->output = *output;
    letter->output.top = memcpy(letter->top, output->top, top_bytes);
    letter->output.text = memcpy(letter->top + output->n_top, output->text, output->n_bytes);
    pthread_mutex_lock(&mailbox->lock);
    *mailbox->last = letter;
    mailbox->last = &letter->next;
    mailbox->is_complete = is_last;
    announce(mailbox);
    pthread_mutex_unlock(&mailbox->lock);
    return true;
}

void mailbox_end(struct mailbox *mailbox, const isotile_error *failure) {
    pthread_mutex_lock(&mailbox->lock);
    if (failure && !mailbox->is_complete)
        mailbox->failure = *failure;
    mailbox->is_complete = true;
    announce(mailbox);
    pthread_mutex_unlock(&mailbox->lock);
}

isotile_request_state mailbox_wait(struct mailbox *mailbox, double seconds) {
    bool has_limit = seconds >= 0 && seconds < 1e9;
    double deadline = clock_seconds() + (has_limit ? seconds : 0);
    pthread_mutex_lock(&mailbox->lock);
    for (bool has_time = seconds != 0; has_time && !mailbox->first && !mailbox->is_complete;) {
        if (has_limit)
            has_time = system_wait_until(&mailbox->has_news, &mailbox->lock, deadline);
        else
            pthread_cond_wait(&mailbox->has_news, &mailbox->lock);
    }
    isotile_request_state state = mailbox->first || mailbox->failure.status ? ISOTILE_REQUEST_READY
                                  : mailbox->is_complete                    ? ISOTILE_REQUEST_DONE
                                                                            : ISOTILE_REQUEST_BUSY;
    pthread_mutex_unlock(&mailbox->lock);
    return state;
}

isotile_status mailbox_take(struct mailbox *mailbox, isotile_output *output, isotile_error *err) {
    letter_free(mailbox->shown);
    pthread_mutex_lock(&mailbox->lock);
    struct letter *letter = mailbox->shown = mailbox->first;
    isotile_status status = ISOTILE_OK;
    if (letter) {
        mailbox->first = letter->next;
        mailbox->last = letter->next ? mailbox->last : &mailbox->first;
        *output = letter->output;
    } else if (mailbox->failure.status) {
        status = error_set(err, mailbox->failure.status, "%s", mailbox->failure.message);
    } else {
        status =
            error_set(err, ISOTILE_ERR_INVALID, "the reply has ended; it has no further token");
    }
    pthread_mutex_unlock(&mailbox->lock);
    return status;
}

void mailbox_mute(struct mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
    mailbox->notify = NULL;
    pthread_mutex_unlock(&mailbox->lock);
}
