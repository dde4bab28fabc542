/* call: asks one server after another on a client's behalf, until one answers. It runs on the
 * client's thread, and gives up with a fault in the exchange if the client leaves or the router
 * stops. */
#pragma once

#include "route/claim.h"
#include "serve/exchange.h"

/* A zeroed struct, with the first three set, is ready. */
struct call {
    struct exchange *exchange;
    struct cluster *cluster;
    struct wish wish;
    double patient_until; /* before this time, finding no server is no fault */
    bool is_long;         /* it has no demand, but may compute for any time */

    struct claim claim;
    struct buf shunned;    /* the numbers of those that have turned it away */
    size_t n_attempts;     /* that broke */
    bool was_full;         /* some server had no room */
    bool is_outdated;      /* some server had other weights than it was planned for */
    bool has_next_request; /* the client has sent more, so input no longer means that it left */
    double silent_seconds;
    isotile_error cause; /* of the last failure */
};

/* Takes a claim on the best server that is left, or else sets the fault, unless it is patient. */
bool call_claim(struct call *call);

/* Sends the request to that server, whose URL and key it fills in. It waits for the whole reply, or
 * for the headers of a stream. Returns false, and has given up the claim, if the reply is not the
 * client's to see. */
bool call_ask(struct call *call, struct link_request request, bool is_streamed);

/* Both, until there is an answer or a fault. */
bool call_ask_any(struct call *call, struct link_request request);

/* Waits a little for more of a stream. False, with a cause or a fault, if none will come. */
bool call_await(struct call *call, int milliseconds);

/* Gives up the claim after a failure with this cause. One that `counts` uses up an attempt. */
void call_fail(struct call *call, bool counts);

/* Hands the reply, which is whole, to the client. */
enum MHD_Result call_pass_on(struct call *call);

void call_free(struct call *call);
