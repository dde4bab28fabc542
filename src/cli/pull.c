/* isotile pull: downloads a model. */
#include "base/json_out.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/progress.h"

static isotile_status run(const struct options *options, isotile_error *err) {
    char *path;
    TRY(isotile_pull(options->model, &progress_hub_options, &path, err));
    progress_clear();
    struct buf out = {0};
    if (options->json) {
        buf_putc(&out, '{');
        json_out_string(&out, "path", path);
    } else {
        buf_printf(&out, "%s\n", path);
    }
    isotile_free(path);
    return options->json ? print_object(&out, err) : print_buf(&out, err);
}

const struct command pull_command = {
    .name = "pull",
    .operands = "MODEL",
    .summary = "download or update a model",
    .details = "Brings the newest state of a model into the Hugging Face cache, repairs damaged\n"
               "files and prints its path. Other commands download a model too, but use a cached\n"
               "one without asking the hub. HF_HOME, HF_TOKEN and HF_ENDPOINT apply.\n",
    .examples = "  isotile pull " EXAMPLE_MODEL "\n"
                "  isotile pull Qwen/Qwen3-4B-GGUF:Q4_K_M\n",
    .groups = FLAGS_JSON | FLAGS_HELP,
    .run = run,
};
