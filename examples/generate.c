/* Streams a model's continuation of a prompt.
 *
 *   cc generate.c $(pkg-config --cflags --libs isotile) -o generate
 *   ./generate HuggingFaceTB/SmolLM2-135M-Instruct "The sky is blue because" */
#include <isotile.h>

#include <stdio.h>
#include <string.h>

static isotile_status print_reply(isotile_request *request, isotile_error *err) {
    isotile_output output = {.size = sizeof output};
    do {
        if (isotile_request_next(request, &output, err) != ISOTILE_OK)
            return err->status;
        fwrite(output.text, 1, output.n_bytes, stdout);
        fflush(stdout);
    } while (output.finish == ISOTILE_FINISH_NONE);
    putchar('\n');
    return ISOTILE_OK;
}

static isotile_status generate(isotile_engine *engine, const char *prompt, isotile_error *err) {
    int32_t *tokens;
    size_t n_tokens;
    if (isotile_tokenize(isotile_engine_tokenizer(engine), prompt, strlen(prompt),
                         ISOTILE_ADD_SPECIAL, &tokens, &n_tokens, err) != ISOTILE_OK)
        return err->status;

    isotile_sampling sampling;
    isotile_sampling_init(engine, &sampling, sizeof sampling);
    sampling.max_tokens = 64;
    sampling.has_seed = true;
    sampling.seed = 1;

    isotile_request *request;
    isotile_status status =
        isotile_request_open(engine, tokens, n_tokens, &sampling, &request, err);
    isotile_free(tokens);
    if (status == ISOTILE_OK)
        status = print_reply(request, err);
    isotile_request_close(request);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL PROMPT\n", argv[0]);
        return 2;
    }
    isotile_error err;
    isotile_engine *engine;
    isotile_status status = isotile_engine_open(argv[1], NULL, &engine, &err);
    if (status == ISOTILE_OK)
        status = generate(engine, argv[2], &err);
    isotile_engine_close(engine);
    if (status != ISOTILE_OK)
        fprintf(stderr, "%s\n", err.message);
    return status != ISOTILE_OK;
}
