/* cli_service: the model that the command line names, behind the API, for `serve` and `batch`. */
#pragma once

#include "cli/cli_model.h"
#include "serve/service.h"

/* A zeroed struct is closed. */
struct cli_service {
    struct cli_model model;
    struct service service;
};

/* The sampling flags become the defaults of requests. Call cli_service_close whatever
 * the result. */
isotile_status cli_service_open(const struct options *options, struct cli_service *service,
                                isotile_error *err);
void cli_service_close(struct cli_service *service);
