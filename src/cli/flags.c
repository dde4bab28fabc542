#include "cli/flags.h"

#include <string.h>

#define AT(field) offsetof(struct options, field)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define CHIPS "ascend-a2", "ascend-a3", "ascend-950"

enum {
    MAX_TOKENS = 1 << 30, /* far beyond any model, and safe to add up */
    MAX_STREAMS = 1 << 16
};

const struct flag flags[] = {
    {"raw", FLAGS_RUN, FLAG_SWITCH, AT(raw), NULL,
     "continue the prompt as it is, without a chat template"},
    {"messages", FLAGS_TOKENIZE, FLAG_TEXT, AT(messages_path), "FILE",
     "render this chat request (JSON) in place of TEXT"},
    {"show-text", FLAGS_TOKENIZE, FLAG_SWITCH, AT(show_text), NULL,
     "print the rendered text in place of its ids", .needs = "messages"},
    {"no-special", FLAGS_TOKENIZE, FLAG_SWITCH, AT(no_special), NULL,
     "treat control tokens in the text as plain text", .excludes = "messages"},
    {"prefill", FLAGS_BENCH, FLAG_COUNT, AT(round.n_prefill), "N",
     "prompt tokens of each stream (default 512)", .most = MAX_TOKENS},
    {"decode", FLAGS_BENCH, FLAG_COUNT, AT(round.n_decode), "N",
     "generated tokens of each stream (default 64)", .most = MAX_TOKENS},
    {"depth", FLAGS_BENCH, FLAG_COUNT, AT(round.n_depth), "N",
     "tokens cached before the clock starts (default 0)", .most = MAX_TOKENS},
    {"streams", FLAGS_BENCH, FLAG_COUNT, AT(round.n_streams), "N",
     "sequences that run together (default 1)", .least = 1, .most = MAX_STREAMS},
    {"repeat", FLAGS_BENCH, FLAG_COUNT, AT(n_repeats), "N",
     "timed rounds after the warm-up (default 3)", .least = 1, .most = 100000},
    {"target", FLAGS_COMPILE, FLAG_CHOICE, AT(kernel.target), "TARGET", "what runs the kernel",
     CHOICES("cpu", CHIPS)},
    {"isa", FLAGS_COMPILE, FLAG_CHOICE, AT(kernel.isa), "NAME",
     "instruction set (default: the best that the CPU has)", CHOICES("scalar", "avx2", "avx512")},
    {"output", FLAGS_COMPILE, FLAG_TEXT, AT(output_path), "FILE",
     "write here, in place of standard output", 'o'},
    {"dump-after", FLAGS_COMPILE, FLAG_TEXT, AT(kernel.last_pass), "PASS",
     "give the IR after this pass, such as parse or fuse"},
    {"grid", FLAGS_SIMULATE, FLAG_TEXT, AT(grid), "X[,Y[,Z]]", "programs to launch (default 1)"},
    {"arg", FLAGS_SIMULATE, FLAG_LIST, AT(arguments), "NAME=VALUE",
     "an argument of the kernel; may be repeated"},
    {"save", FLAGS_SIMULATE, FLAG_LIST, AT(saves), "NAME=FILE.npy",
     "save a tensor afterwards; may be repeated", .excludes = "timing-only"},
    {"max-tensor", FLAGS_SIMULATE, FLAG_BYTES, AT(max_tensor_bytes), "SIZE",
     "what a pointer without an --arg may reach (default 1G)"},
    {"groups", FLAGS_SIMULATE, FLAG_COUNT, AT(simulation.n_groups), "N",
     "groups of cores to use (default: all of the chip's)", .least = 1, .most = UINT16_MAX},
    {"timing-only", FLAGS_SIMULATE, FLAG_SWITCH, AT(timing_only), NULL,
     "compute no tiles, and skip most checks"},
    {"step-limit", FLAGS_SIMULATE, FLAG_COUNT, AT(simulation.step_limit), "N",
     "give up after this many steps (default 200 million)", .least = 1},
    {"trace", FLAGS_SIMULATE, FLAG_TEXT, AT(trace_path), "FILE.json",
     "write a timeline to open at ui.perfetto.dev"},
    {"report", FLAGS_SIMULATE, FLAG_TEXT, AT(report_path), "FILE.html",
     "write a page with the timeline and the buffers"},
    {"target", FLAGS_SIMULATE, FLAG_CHOICE, AT(kernel.target), "CHIP", "compile TTIR for this chip",
     CHOICES(CHIPS)},
    {"pipeline", FLAGS_ASCEND, FLAG_CHOICE, AT(kernel.pipeline), "MODE",
     "how cube and vector overlap (default auto: the fastest)",
     CHOICES("auto", "unroll", "skew", "dynamic")},
    {"vector-mode", FLAGS_ASCEND, FLAG_CHOICE, AT(kernel.vector_mode), "MODE",
     "the 950's vector code (default mixed)", CHOICES("mixed", "simd", "simt")},
    {"slots", FLAGS_ASCEND, FLAG_COUNT, AT(kernel.n_slots), "N",
     "of a buffer between pipes, if they fit (default 2)", .least = 1, .most = 4},
    {"reassociate", FLAGS_ASCEND, FLAG_SWITCH, AT(reassociate), NULL,
     "let float sums change their order, and so their bits"},
    {"disjoint-tensors", FLAGS_ASCEND, FLAG_SWITCH, AT(disjoint_tensors), NULL,
     "vouch that no two pointers reach the same memory"},
    {"disable", FLAGS_PASSES, FLAG_LIST, AT(disabled), "PASS",
     "leave out an optimisation; may be repeated"},
    {"check-bounds", FLAGS_PASSES, FLAG_SWITCH, AT(check_bounds), NULL,
     "test each access against its tensor"},
    {"host", FLAGS_SERVE, FLAG_TEXT, AT(host), "ADDRESS",
     "where to listen (default 127.0.0.1; 0.0.0.0 for all)"},
    {"port", FLAGS_SERVE, FLAG_COUNT, AT(port), "N", "default 8000; 0 picks a free one",
     .most = UINT16_MAX},
    {"api-key", FLAGS_SERVE, FLAG_TEXT, AT(api_key), "KEY",
     "ask clients for this key; also ISOTILE_API_KEY"},
    {"cors-origin", FLAGS_SERVE, FLAG_LIST, AT(origins), "ORIGIN",
     "let pages from here call; * or repeated for more"},
    {"max-queue", FLAGS_SERVE, FLAG_COUNT, AT(max_queue), "N",
     "requests that may wait, before a 429 (default 2048)", .most = MAX_TOKENS},
    {"max-body", FLAGS_SERVE, FLAG_BYTES, AT(max_body_bytes), "SIZE",
     "the largest request, before a 413 (default 32M)"},
    {"idle-timeout", FLAGS_SERVE, FLAG_COUNT, AT(idle_seconds), "SECONDS",
     "close a connection that is this idle (default 75)", .least = 1, .most = 86400},
    {"drain-timeout", FLAGS_SERVE, FLAG_COUNT, AT(drain_seconds), "SECONDS",
     "how long replies may go on after SIGTERM (default 25)", .most = 86400},
    {"input", FLAGS_BATCH, FLAG_TEXT, AT(input_path), "FILE", "the requests, as JSON Lines", 'i'},
    {"output", FLAGS_BATCH, FLAG_TEXT, AT(output_path), "FILE",
     "the records; if it exists, resume it", 'o'},
    {"resume-anyway", FLAGS_BATCH, FLAG_SWITCH, AT(resume_anyway), NULL,
     "resume though the model or the settings differ"},
    {"served-model-name", FLAGS_SERVICE, FLAG_TEXT, AT(served_name), "NAME",
     "the model's name in the API (default: MODEL)"},
    {"tool-format", FLAGS_SERVICE, FLAG_TEXT, AT(tool_format), "NAME",
     "how the model writes tool calls (default: by its template)"},
    {"system", FLAGS_SYSTEM, FLAG_TEXT, AT(system), "TEXT",
     "begin the chat with this system message", .excludes = "raw"},
    {"template", FLAGS_TEMPLATE, FLAG_TEXT, AT(template_path), "FILE",
     "use this Jinja chat template in place of the model's", .needs = "messages",
     .excludes = "raw"},
    {"date", FLAGS_TEMPLATE, FLAG_TEXT, AT(date), "DATE",
     "what the template reads as now: YYYY-MM-DD[THH:MM[:SS]]", .needs = "messages"},
    {"logits", FLAGS_LOGITS, FLAG_TEXT, AT(logits_path), "FILE.npy",
     "save a row of float32 logits for each token"},
    {"json", FLAGS_JSON, FLAG_SWITCH, AT(json), NULL, "print one JSON object"},
    {"help", FLAGS_HELP, FLAG_SWITCH, AT(help), NULL, "show this help", 'h'},

    {"json-schema", FLAGS_FORM, FLAG_TEXT, AT(schema_path), "FILE",
     "JSON that this schema accepts"},
    {"regex", FLAGS_FORM, FLAG_TEXT, AT(regex), "PATTERN", "text that matches as a whole"},
    {"grammar", FLAGS_FORM, FLAG_TEXT, AT(grammar_path), "FILE", "text of this GBNF grammar"},
    {"choice", FLAGS_FORM, FLAG_LIST, AT(choices), "TEXT",
     "one of these texts; repeat it for each"},

    {"max-tokens", FLAGS_SAMPLING, FLAG_COUNT, AT(sampling.max_tokens), "N",
     "stop after this many tokens", 'n', .least = 1},
    {"seed", FLAGS_SAMPLING, FLAG_COUNT, AT(sampling.seed), "N",
     "the same seed gives the same text (default: random)"},
    {"temperature", FLAGS_SAMPLING, FLAG_REAL, AT(sampling.temperature), "X",
     "0 always picks the likeliest token"},
    {"top-k", FLAGS_SAMPLING, FLAG_INT32, AT(sampling.top_k), "N",
     "keep the N likeliest tokens (0: off)", .most = INT32_MAX},
    {"top-p", FLAGS_SAMPLING, FLAG_REAL, AT(sampling.top_p), "X",
     "keep the likeliest tokens that add up to X (1: off)", .most = 1, .excludes_least = true},
    {"min-p", FLAGS_SAMPLING, FLAG_REAL, AT(sampling.min_p), "X",
     "drop tokens below X times the likeliest (0: off)", .most = 1},
    {"repetition-penalty", FLAGS_SAMPLING, FLAG_REAL, AT(sampling.repetition_penalty), "X",
     "weaken tokens of the prompt and the reply (1: off)", .excludes_least = true},
    {"presence-penalty", FLAGS_SAMPLING, FLAG_REAL, AT(sampling.presence_penalty), "X",
     "subtract X from tokens that the reply has (0: off)", .least = -2, .most = 2},
    {"frequency-penalty", FLAGS_SAMPLING, FLAG_REAL, AT(sampling.frequency_penalty), "X",
     "subtract X for each time that it has them (0: off)", .least = -2, .most = 2},
    {"stop", FLAGS_SAMPLING, FLAG_LIST, AT(stop), "TEXT",
     "end the reply before this text; may be repeated"},
    {"ignore-eos", FLAGS_SAMPLING, FLAG_SWITCH, AT(sampling.ignore_eos), NULL,
     "go on past the model's end tokens"},

    {"threads", FLAGS_ENGINE, FLAG_COUNT, AT(engine.n_threads), "N",
     "default: the cores that this process may use", 't', .least = 1, .most = 1024},
    {"weights", FLAGS_ENGINE, FLAG_CHOICE, AT(engine.weights), "TYPE",
     "convert at load (default: as stored)", CHOICES("f32", "f16", "bf16", "q8_0", "q4_0")},
    {"context", FLAGS_ENGINE, FLAG_COUNT, AT(engine.context), "N",
     "tokens per sequence (default: the model's own)", .least = 1, .most = MAX_TOKENS},
    {"kv-type", FLAGS_ENGINE, FLAG_CHOICE, AT(engine.kv_type), "TYPE",
     "of the KV cache (default f16; f32 with --weights f32)", CHOICES("f32", "f16")},
    {"kv-memory", FLAGS_ENGINE, FLAG_BYTES, AT(engine.kv_bytes), "SIZE",
     "the KV cache's budget, such as 512M or 2G"},
    {"prefill-chunk", FLAGS_ENGINE, FLAG_COUNT, AT(engine.prefill_chunk), "N",
     "most prompt tokens in one step (default 512)", .least = 1, .most = MAX_TOKENS},
    {"max-streams", FLAGS_ENGINE, FLAG_COUNT, AT(engine.max_streams), "N",
     "most sequences in one step (default 64)", .least = 1, .most = MAX_STREAMS},
    {"no-prefix-cache", FLAGS_ENGINE, FLAG_SWITCH, AT(engine.no_prefix_cache), NULL,
     "share no computed tokens between requests"},
    {"trace", FLAGS_ENGINE, FLAG_TEXT, AT(engine.trace_path), "FILE",
     "write a timeline to open at ui.perfetto.dev"},
    {"isa", FLAGS_ENGINE, FLAG_CHOICE, AT(engine.isa), "NAME",
     "instruction set (default: the best that the CPU has)", CHOICES("scalar", "avx2", "avx512")},
    {"device", FLAGS_ENGINE, FLAG_TEXT, AT(engine.device), "NAME",
     "cpu, the default, or ascend[:N]"},
};

const size_t n_flags = COUNT_OF(flags);
_Static_assert(COUNT_OF(flags) <= MAX_FLAGS, "each flag has a place in options.given");

void flags_apply_sampling(const struct options *options, isotile_sampling *sampling) {
    static const size_t field_bytes[] = {
        [FLAG_SWITCH] = sizeof(bool),
        [FLAG_COUNT] = sizeof(uint64_t),
        [FLAG_INT32] = sizeof(int32_t),
        [FLAG_REAL] = sizeof(float),
    };
    for (const struct flag *flag = flags; flag < flags + n_flags; flag++) {
        size_t offset = flag->offset - AT(sampling); /* wraps for a field before the struct */
        if (offset >= sizeof *sampling || !flag_is_given(options, flag))
            continue;
        memcpy((char *)sampling + offset, (const char *)options + flag->offset,
               field_bytes[flag->kind]);
        sampling->has_seed |= flag->offset == AT(sampling.seed);
    }
    if (options->stop.n_items) {
        sampling->stop = options->stop.items;
        sampling->n_stop = options->stop.n_items;
    }
}
