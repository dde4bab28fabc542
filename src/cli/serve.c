/* isotile serve: the OpenAI API over HTTP, until a signal ends it. */
#include "cli/cli_server.h"
#include "cli/cli_service.h"
#include "cli/print.h"

#include <inttypes.h>

/* mpirun kills its ranks a second after it has signalled them. */
#define RANKS_DRAIN_SECONDS 0.3

/* Logs when the KV store fails, and when it is back. */
static void watch_store(const isotile_engine *engine, isotile_status *known) {
    isotile_error err;
    isotile_status status = isotile_engine_check_store(engine, &err);
    if (status != *known)
        cli_server_log(status == ISOTILE_OK ? "the KV store works again" : err.message);
    *known = status;
}

/* Returns at a signal, or when a rank has failed. */
static void wait_for_end(const isotile_engine *engine, const isotile_engine_options *options) {
    isotile_status store = isotile_engine_check_store(engine, NULL);
    double seconds = options->ranks ? 0.05 : options->kv_store ? 0.5 : 3600;
    while (isotile_ranks_check(options->ranks, NULL) == ISOTILE_OK && cli_server_rest(seconds))
        watch_store(engine, &store);
}

static isotile_status serve(const struct options *options, struct server **server,
                            struct cli_service *service, isotile_error *err) {
    TRY(cli_server_start(options, &model_site, server, err));
    TRY(cli_service_open(options, false, service, err));
    cli_server_open(*server, &service->service);
    const isotile_engine_info *info = &service->model.info;
    print_note("Serving %s at %s (context %" PRIu64 ", %" PRIu64 " streams, KV cache up to %s)",
               service->service.options.model_name, server_url(*server), info->context,
               info->max_streams, human_size(info->kv_bytes).text);
    isotile_ranks *ranks = options->engine.ranks;
    wait_for_end(service->model.engine, &options->engine);
    cli_server_drain(*server, ranks ? RANKS_DRAIN_SECONDS : (double)options->drain_seconds);
    return isotile_ranks_check(ranks, err);
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct server *server = NULL;
    struct cli_service service = {0};
    isotile_status status = serve(options, &server, &service, err);
    server_stop(server);
    cli_service_close(&service);
    return status;
}

const struct command serve_command = {
    .name = "serve",
    .operands = "MODEL",
    .summary = "serve the OpenAI API and a chat page",
    .details = "Serves /v1/chat/completions, /v1/completions, /v1/models, /tokenize, /detokenize,\n"
               "/health and /metrics, and a chat page at /. A seeded request gets the same reply\n"
               "under any load. The sampling flags set the defaults of requests.\n",
    .examples = "  isotile serve " EXAMPLE_MODEL "\n"
                "  ISOTILE_API_KEY=secret isotile serve ./model.gguf --host 0.0.0.0 --port 8080\n",
    .groups = FLAGS_LISTEN | FLAGS_SERVE | FLAGS_SERVICE | FLAGS_TEMPLATE | FLAGS_HELP |
              FLAGS_SAMPLING | FLAGS_ENGINE | FLAGS_RANKS,
    .check = cli_server_check,
    .run = run,
};
