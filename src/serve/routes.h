/* routes: what each path of the server does, and who may ask. Private to the server. */
#pragma once

#include "serve/exchange.h"

struct route {
    const char *method;
    const char *path; /* one that ends in "*" takes any rest */
    enum MHD_Result (*answer)(struct exchange *exchange);
    enum endpoint endpoint;
    bool is_public; /* it needs no API key */
};

/* Finds the exchange's route and checks its headers, or else sets its fault. */
bool routes_admit(struct exchange *exchange);
