#include "serve/embed.h"

#include "serve/embedding.h"
#include "serve/place.h"
#include "serve/turnstile.h"

#include <stdio.h>

bool embed_answer(struct exchange *exchange, const struct body *body) {
    struct place place = {0};
    struct embedding *embedding = NULL;
    enum completion_state state = COMPLETION_FAILED;
    if (place_take(&place, exchange) && turnstile_enter(exchange) &&
        embedding_open(exchange->hold.service, body, place.doorbell, &embedding, &exchange->ignored,
                       &exchange->fault)) {
        exchange_leave_single_file(exchange);
        do
            state = embedding_poll(embedding, &exchange->out, &exchange->fault);
        while (state == COMPLETION_BUSY && place_await(&place, exchange, -1));
        struct usage usage = embedding_usage(embedding);
        snprintf(exchange->note, sizeof exchange->note, " prompt=%zu cached=%zu", usage.n_prompt,
                 usage.n_cached);
    }
    turnstile_leave(exchange);
    embedding_close(embedding);
    place_free(&place, exchange);
    return state == COMPLETION_DONE;
}
