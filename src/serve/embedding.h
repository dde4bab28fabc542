/* embedding: one call of /v1/embeddings, from its body to its reply. Like a completion, it knows no
 * HTTP and never waits. One thread at a time. */
#pragma once

#include "base/doorbell.h"
#include "serve/completion.h"

struct embedding;

/* Checks everything that could make the request fail, and queues it. `doorbell` rings
 * when there is news. The names of unknown members are appended to `ignored`. */
bool embedding_open(struct service *service, const struct body *body, struct doorbell doorbell,
                    struct embedding **embedding, struct buf *ignored, struct fault *fault);

/* Cancels what still runs. Accepts NULL. */
void embedding_close(struct embedding *embedding);

struct usage embedding_usage(const struct embedding *embedding);

/* Appends to the reply, which is whole once this is done. Only a busy one may be polled again. */
enum completion_state embedding_poll(struct embedding *embedding, struct buf *out,
                                     struct fault *fault);
