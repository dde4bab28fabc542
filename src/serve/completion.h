/* completion: one call of /v1/completions, /v1/chat/completions or a dialect of that, from its body
 * to its reply. It knows no HTTP and never waits, so a server and a batch job share it. One thread
 * at a time. */
#pragma once

#include "base/doorbell.h"
#include "serve/dialect/dialect.h"
#include "serve/params.h"
#include "serve/relay.h"

struct completion;

struct usage {
    size_t n_prompt, n_cached, n_generated;
    size_t n_reasoning; /* of those generated */
};

enum completion_state {
    COMPLETION_BUSY,
    COMPLETION_DONE,
    COMPLETION_FAILED
};

/* Checks everything that could make the request fail, and queues it. `doorbell` rings
 * when there is news. It keeps its own reference to the body, and borrows the
 * relay, which is NULL unless a router has sent the request. */
bool completion_open(struct service *service, enum endpoint endpoint, const struct dialect *dialect,
                     const struct body *body, const struct relay *relay, struct doorbell doorbell,
                     struct completion **completion, struct fault *fault);

/* An isotile_notify_fn for a pointer to such a doorbell. */
void completion_ring(void *doorbell);

/* For a router: appends the plan of a request, and runs nothing. */
bool completion_plan(struct service *service, enum endpoint endpoint, const struct dialect *dialect,
                     const struct body *body, struct buf *out, struct fault *fault);

/* Cancels what still runs. Accepts NULL. */
void completion_close(struct completion *completion);

const struct params *completion_params(const struct completion *completion);
struct usage completion_usage(const struct completion *completion);
size_t completion_count_events(const struct completion *completion); /* of a dialect, so far */

/* Takes what the engine has ready. For a stream it appends events as they come, all but the last
 * `[DONE]`; otherwise it appends the reply when it is done. Only a busy one may be polled again. */
enum completion_state completion_poll(struct completion *completion, struct buf *out,
                                      struct fault *fault);

/* A long list of prompts reaches the engine little by little. */
bool completion_has_opened_all(const struct completion *completion);
