/* The public functions on requests. An isotile_request is the engine's request under
 * another name. */
#include "api/handles.h"

#include "base/fpenv.h"
#include "engine/request.h"

static isotile_sampling default_sampling(const isotile_engine *engine) {
    fpenv callers = fpenv_enter();
    isotile_sampling sampling = request_default_sampling(&engine->core->model->config);
    fpenv_leave(callers);
    return sampling;
}

uint64_t isotile_random_seed(void) {
    return request_random_seed();
}

void isotile_sampling_init(const isotile_engine *engine, isotile_sampling *sampling, size_t size) {
    isotile_sampling ours = default_sampling(engine);
    sampling->size = size;
    api_write_struct(sampling, &ours, sizeof ours);
}

isotile_status isotile_request_open(isotile_engine *engine, const int32_t *prompt, size_t n_prompt,
                                    const isotile_sampling *given, isotile_request **out,
                                    isotile_error *err) {
    *out = NULL;
    isotile_sampling sampling = default_sampling(engine);
    TRY(api_read_struct(&sampling, sizeof sampling, given, err));
    struct request_extras extras = {0};
    TRY(api_grammar_start(engine->tokenizer, sampling.grammar, prompt, n_prompt, &extras.start,
                          err));
    struct request *request;
    fpenv callers = fpenv_enter();
    isotile_status status =
        request_open(engine->core, prompt, n_prompt, &sampling, extras, &request, err);
    fpenv_leave(callers);
    *out = (isotile_request *)request;
    return status;
}

isotile_status isotile_request_next(isotile_request *request, isotile_output *output,
                                    isotile_error *err) {
    if (output->size <= sizeof output->size)
        return error_set(err, ISOTILE_ERR_INVALID, "set the output's `size` to its sizeof");
    isotile_output ours;
    TRY(request_next((struct request *)request, &ours, err));
    api_write_struct(output, &ours, sizeof ours);
    return ISOTILE_OK;
}

isotile_request_state isotile_request_wait(isotile_request *request, double seconds) {
    return request_wait((struct request *)request, seconds);
}

uint64_t isotile_request_seed(const isotile_request *request) {
    return request_seed((const struct request *)request);
}

uint64_t isotile_request_version(const isotile_request *request) {
    return request_version((const struct request *)request);
}

size_t isotile_request_cached_tokens(const isotile_request *request) {
    return request_cached_tokens((const struct request *)request);
}

void isotile_request_get_speculation(const isotile_request *request,
                                     isotile_speculation *speculation) {
    isotile_speculation ours = request_speculation((const struct request *)request);
    api_write_struct(speculation, &ours, sizeof ours);
}

void isotile_request_get_stored(const isotile_request *request, isotile_stored *stored) {
    isotile_stored ours = request_stored((const struct request *)request);
    api_write_struct(stored, &ours, sizeof ours);
}

double isotile_request_queue_seconds(const isotile_request *request) {
    return request_queue_seconds((const struct request *)request);
}

void isotile_request_close(isotile_request *request) {
    request_close((struct request *)request);
}
