/* isotile serve: the OpenAI API over HTTP, until a signal ends it. */
#include "cli/cli_server.h"
#include "cli/cli_shelf.h"
#include "cli/print.h"

#include <inttypes.h>

/* mpirun kills its ranks a second after it has signalled them. */
#define RANKS_DRAIN_SECONDS 0.3

/* Returns at a signal, or when a rank has failed. */
static void wait_for_end(struct cli_shelf *models, const isotile_engine_options *options) {
    double seconds = options->ranks ? 0.05 : options->kv_store ? 0.5 : 3600;
    while (isotile_ranks_check(options->ranks, NULL) == ISOTILE_OK && cli_server_rest(seconds))
        cli_shelf_watch_stores(models);
}

static void announce(const struct shelf_options *shelf, const char *url) {
    if (shelf->resident) {
        const isotile_engine_info *info = &shelf->resident->info;
        print_note("Serving %s at %s (context %" PRIu64 ", %" PRIu64 " streams, KV cache up to %s)",
                   shelf->names[0], url, info->context, info->max_streams,
                   human_size(info->kv_bytes).text);
        return;
    }
    struct buf names = {0};
    for (size_t i = 0; i < shelf->n_models; i++)
        buf_printf(&names, "%s%s", i ? ", " : "", shelf->names[i]);
    print_note("Serving %.800s at %s (loaded on first use)", names.failed ? "models" : names.data,
               url);
    buf_free(&names);
}

static isotile_status serve(const struct options *options, struct server **server,
                            struct cli_shelf *models, isotile_error *err) {
    TRY(cli_server_start(options, &model_site, server, err));
    TRY(cli_shelf_open(options, models, err));
    cli_server_open(*server, models->shelf);
    TRY(shelf_start(models->shelf, err)); /* its thread inherits the blocked signals */
    announce(shelf_options(models->shelf), server_url(*server));
    isotile_ranks *ranks = options->engine.ranks;
    wait_for_end(models, &options->engine);
    cli_server_drain(*server, ranks ? RANKS_DRAIN_SECONDS : (double)options->drain_seconds);
    return isotile_ranks_check(ranks, err);
}

static isotile_status run(const struct options *options, isotile_error *err) {
    struct server *server = NULL;
    struct cli_shelf models = {0};
    isotile_status status = serve(options, &server, &models, err);
    server_stop(server);
    cli_shelf_close(&models);
    return status;
}

static isotile_status check(const struct options *options, isotile_error *err) {
    TRY(cli_server_check(options, err));
    return cli_shelf_check(options, err);
}

const struct command serve_command = {
    .name = "serve",
    .operands = "MODEL...",
    .summary = "serve the OpenAI API and a chat page",
    .details =
        "Serves OpenAI's chats, completions, responses and embeddings, Anthropic's messages,\n"
        "/tokenize, /metrics, and a chat page at /. A seeded request gets the same reply\n"
        "under any load. The sampling flags set the defaults of requests.\n"
        "Several models are loaded on first use, and unloaded when they are idle or memory\n"
        "is short. NAME=MODEL gives one a name. The flags apply to each.\n",
    .examples = "  isotile serve " EXAMPLE_MODEL "\n"
                "  isotile serve chat=./chat.gguf code=./code.gguf --unload-after 600\n"
                "  ISOTILE_API_KEY=secret isotile serve ./model.gguf --host 0.0.0.0 --port 8080\n",
    .groups = FLAGS_LISTEN | FLAGS_SERVE | FLAGS_SERVICE | FLAGS_TEMPLATE | FLAGS_HELP |
              FLAGS_SAMPLING | FLAGS_ENGINE | FLAGS_RANKS,
    .check = check,
    .run = run,
    .follow = cli_shelf_follow,
};
