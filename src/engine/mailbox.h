/* mailbox: the outputs of one request on their way from the engine's thread to its reader. */
#pragma once

#include "base/error.h"

#include <pthread.h>

struct letter;

struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t has_news;
    struct letter *first, **last, *shown;
    bool is_complete;
    isotile_error failure; /* follows the letters */
    isotile_notify_fn notify;
    void *notify_user;
};

void mailbox_init(struct mailbox *mailbox, isotile_notify_fn notify, void *notify_user);
void mailbox_free(struct mailbox *mailbox);

/* ---- For the engine ---- */

/* Copies the output with its text and its top tokens, and takes over its logits, which are from
 * malloc. With `is_last`, nothing follows. Returns false if memory runs out. */
bool mailbox_put(struct mailbox *mailbox, const isotile_output *output, bool is_last);

/* Nothing follows, except for the failure if there is one. */
void mailbox_end(struct mailbox *mailbox, const isotile_error *failure);

/* ---- For the reader ---- */

isotile_request_state mailbox_wait(struct mailbox *mailbox, double seconds);

/* Does not wait. The output's pointers last until the next call. */
isotile_status mailbox_take(struct mailbox *mailbox, isotile_output *output, isotile_error *err);

/* Once this returns, the reader is not notified any more. */
void mailbox_mute(struct mailbox *mailbox);
