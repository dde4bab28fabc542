/* The public functions on requests. An isotile_request is the engine's request under another name.
 */
#include "api/handles.h"

#include "base/fpenv.h"
#include "engine/request.h"

static isotile_sampling default_sampling(const isotile_engine *engine) {
    fpenv callers = fpenv_enter();
    isotile_sampling sampling = request_default_sampling(&engine->core->model->config);
    fpenv_leave(callers);
    return sampling;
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
    struct request *request;
    fpenv callers = fpenv_enter();
    isotile_status status = request_open(engine->core, prompt, n_prompt, &sampling, &request, err);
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

uint64_t isotile_request_seed(const isotile_request *request) {
    return request_sequence((const struct request *)request)->settings.seed;
}

size_t isotile_request_cached_tokens(const isotile_request *request) {
    return request_sequence((const struct request *)request)->n_cached;
}

void isotile_request_close(isotile_request *request) {
    request_close((struct request *)request);
}
