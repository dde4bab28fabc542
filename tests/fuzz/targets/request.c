/* The target for the bodies of requests, from their bytes to the reply's, with a tiny model and
 * without HTTP. */
#include "fuzz/fuzz.h"

#include "serve/embedding.h"
#include "serve/tokens.h"

enum {
    MOST_GENERATED = 48 /* then the client hangs up */
};

static const struct route {
    const char *name;
    enum endpoint endpoint;
    const struct dialect *dialect;
} routes[] = {{"chat", ENDPOINT_CHAT},
              {"text", ENDPOINT_TEXT},
              {"responses", ENDPOINT_CHAT, &responses_dialect},
              {"messages", ENDPOINT_CHAT, &messages_dialect},
              {"input_tokens", ENDPOINT_TOKENIZE, &responses_dialect},
              {"count_tokens", ENDPOINT_TOKENIZE, &messages_dialect},
              {"tokenize", ENDPOINT_TOKENIZE},
              {"detokenize", ENDPOINT_DETOKENIZE},
              {"embeddings", ENDPOINT_EMBED}};

static struct service service;
static struct doorbell doorbell;

struct call {
    const struct route *route;
    struct body body;
    struct relay relay;
    struct buf out, ignored;
    struct fault fault;
    bool is_whole; /* `out` is one JSON value */
};

static void open_service(void) {
    isotile_engine_options options = {sizeof options, .n_threads = 1, .context = 1024,
                                      .max_streams = 4};
    struct service_options own = {"m", {sizeof own.chat, .date = "2025-01-31"}, .pooling = "last"};
    isotile_error err;
    isotile_engine *engine;
    require_ok(isotile_engine_open(fuzz_fixture("served").text, &options, &engine, &err));
    isotile_sampling_init(engine, &own.defaults, sizeof own.defaults);
    own.defaults.max_tokens = 4;
    own.defaults.has_seed = true;
    require_ok(service_init(&service, engine, &own, &err));
    require(doorbell_open(&doorbell));
}

static bool complete(struct call *call) {
    struct completion *completion = NULL;
    if (!completion_open(&service, call->route->endpoint, call->route->dialect, &call->body,
                         call->relay.mode ? &call->relay : NULL, doorbell, &completion,
                         &call->fault))
        return false;
    enum completion_state state;
    while ((state = completion_poll(completion, &call->out, &call->fault)) == COMPLETION_BUSY &&
           completion_usage(completion).n_generated < MOST_GENERATED)
        doorbell_await(doorbell);
    call->is_whole = state == COMPLETION_DONE && !completion_params(completion)->stream;
    completion_close(completion);
    return state != COMPLETION_FAILED;
}

static bool embed(struct call *call) {
    struct embedding *embedding = NULL;
    if (!embedding_open(&service, &call->body, doorbell, &embedding, &call->ignored, &call->fault))
        return false;
    enum completion_state state;
    while ((state = embedding_poll(embedding, &call->out, &call->fault)) == COMPLETION_BUSY)
        doorbell_await(doorbell);
    embedding_close(embedding);
    return state == COMPLETION_DONE;
}

/* As a router does it. A plan of the input's own gets the service's identity. */
static bool read_envelope(struct call *call, struct part progress, struct part plan) {
    struct buf envelope = {0};
    buf_append(&envelope, progress.data, progress.size);
    if (plan.size) {
        buf_printf(&envelope, "{\"identity\":\"%s\",", service_edition(&service).identity);
        buf_append(&envelope, plan.data + 1, plan.size - 1);
    }
    bool is_sound =
        plan.size || completion_plan(&service, call->route->endpoint, call->route->dialect,
                                     &call->body, &envelope, &call->fault);
    char *mode = str_format("run %zu 100", envelope.size);
    require(mode);
    is_sound = is_sound && relay_read(mode, &envelope, &call->relay, &(size_t){0}, &call->fault);
    free(mode);
    buf_free(&envelope);
    return is_sound;
}

static bool answer(struct call *call, const struct part *parts) {
    const struct route *route = call->route;
    if (!body_parse(parts[1].data, parts[1].size, "the body", &call->body, &call->fault))
        return false;
    if (route->endpoint & (ENDPOINT_CHAT | ENDPOINT_TEXT))
        return (!parts[2].size || read_envelope(call, parts[2], parts[3])) && complete(call);
    call->is_whole = true;
    if (route->endpoint == ENDPOINT_EMBED)
        return embed(call);
    return route->dialect ? tokens_count(&service, route->dialect, &call->body, &call->out,
                                         &call->ignored, &call->fault)
                          : tokens_answer(&service, route->endpoint, &call->body, &call->out,
                                          &call->ignored, &call->fault);
}

static void require_sound_events(const struct buf *out) {
    static const char start[] = "data: ";
    require_utf8(out->data, out->size);
    for (const char *line = out->data; line && *line; line = strchr(line, '\n') + 1) {
        require(strchr(line, '\n'));
        if (str_starts_with(line, start))
            require_json(line + strlen(start), strcspn(line + strlen(start), "\n"));
    }
}

/* Clients retry a 5xx, so bad input must never get one. */
static void require_sound_fault(struct call *call) {
    if (call->fault.status < HTTP_BAD_REQUEST || call->fault.status >= HTTP_SERVER_ERROR)
        unit_fail(__FILE__, __LINE__, call->fault.err.message);
    buf_truncate(&call->out, 0);
    buf_putc(&call->out, '{');
    (call->route->dialect ? call->route->dialect->write_fault : fault_write)(&call->out,
                                                                             &call->fault);
    buf_putc(&call->out, '}');
    require_json(call->out.data, call->out.size);
}

/* The route's name, the body, and from a router the progress and the plan. */
void fuzz_request(const struct part *parts) {
    if (!service.engine)
        open_service();
    struct call call = {routes};
    for (size_t i = 0; parts[0].string && i < COUNT_OF(routes); i++)
        call.route = strcmp(parts[0].string, routes[i].name) ? call.route : &routes[i];
    if (!answer(&call, parts))
        require_sound_fault(&call);
    else if (call.is_whole)
        require_json(call.out.data, call.out.size);
    else if (str_ends_with(call.out.size ? call.out.data : "", "\n\n"))
        require_sound_events(&call.out);
    fuzz_n_accepted += !call.fault.status;
    body_free(&call.body);
    relay_free(&call.relay);
    buf_free(&call.out);
    buf_free(&call.ignored);
}
