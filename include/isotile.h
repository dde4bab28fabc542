/* isotile: language model inference that gives the same bits for the same seed.
 *
 * Errors. A function that can fail returns a status and, unless `err` is NULL, writes a message
 * that names the cause and the way out. The library never prints, exits or aborts.
 *
 * Option structs. Each begins with `size`; set it to the struct's sizeof. A field left zero takes
 * its default, and later versions only append fields, so a program keeps working with a newer
 * library. A NULL options pointer means all defaults. Structs that the library fills in carry
 * `size` in the same way. A field or a flag that the library does not know is refused with
 * ISOTILE_ERR_UNSUPPORTED. An enum may gain values, so give each switch a default.
 *
 * Ownership. Arguments are borrowed for the call. Results marked "free" go to isotile_free.
 *
 * Threads. Any thread may use a tokenizer or an engine. A request belongs to one thread at a time.
 * An engine works on threads of its own, which do not survive a fork. Two engines share nothing.
 *
 * A `model` argument is a Hugging Face name (owner/name[@revision], or owner/name:Q4_K_M for a
 * repository of GGUF files), a folder in Hugging Face layout, or a .gguf file. */
#ifndef ISOTILE_H
#define ISOTILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of this header. isotile_version gives that of the library, which may be later. */
#define ISOTILE_VERSION_MAJOR 0
#define ISOTILE_VERSION_MINOR 1
#define ISOTILE_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define ISOTILE_API __attribute__((visibility("default")))
#else
#define ISOTILE_API
#endif

/* ---- Errors and the library itself ---- */

typedef enum isotile_status {
    ISOTILE_OK = 0,
    ISOTILE_ERR_INVALID = 1,     /* a bad argument, option or request */
    ISOTILE_ERR_NOT_FOUND = 2,   /* no such model or file */
    ISOTILE_ERR_FORMAT = 3,      /* a damaged file */
    ISOTILE_ERR_UNSUPPORTED = 4, /* a sound file or request that this version cannot run */
    ISOTILE_ERR_IO = 5,          /* reading or writing failed */
    ISOTILE_ERR_NETWORK = 6,     /* a download failed */
    ISOTILE_ERR_MEMORY = 7,      /* not enough memory */
    ISOTILE_ERR_CONTEXT = 8,     /* the prompt does not fit the context */
    ISOTILE_ERR_TEMPLATE = 9,    /* the chat template is missing, broken, or refused the chat */
    ISOTILE_ERR_NUMERIC = 10,    /* the model produced a NaN or an infinity */
    ISOTILE_ERR_CANCELLED = 11,  /* a callback asked to stop */
    ISOTILE_ERR_DEVICE = 12,     /* an accelerator or its library failed */
    ISOTILE_ERR_TYPE = 13,       /* an array's element type does not suit the operator */
    ISOTILE_ERR_INDEX = 14,      /* an index lies outside its array */
    ISOTILE_ERR_COMPILER = 15,   /* the system's C compiler is missing, or failed */
    ISOTILE_ERR_ASSERTION = 16,  /* an assertion in a kernel does not hold */
    ISOTILE_ERR_RESOURCES = 17,  /* a kernel does not fit a chip's buffers */
    ISOTILE_ERR_FINDING = 18,    /* the simulator found a fault in a pipe program */
    ISOTILE_ERR_ABORTED = 19     /* a pause or new weights ended the request */
} isotile_status;

typedef struct isotile_error {
    isotile_status status;
    char message[1020]; /* one line of UTF-8 without control characters */
} isotile_error;

ISOTILE_API const char *isotile_version(void);

/* Releases a result marked "free". Accepts NULL. */
ISOTILE_API void isotile_free(void *memory);

/* Describes this machine as a JSON object (free): version, isas, devices, and as `cuda` a sentence
 * on that back end, with the reason if it cannot be used. */
ISOTILE_API isotile_status isotile_describe_system(char **json, isotile_error *err);

/* ---- Downloads ---- */

/* Reports a download. `total_bytes` is 0 when unknown. Return false to cancel. */
typedef bool (*isotile_progress_fn)(void *user, const char *file, uint64_t done_bytes,
                                    uint64_t total_bytes);

typedef struct isotile_hub_options {
    size_t size;
    isotile_progress_fn progress;
    void *progress_user;
} isotile_hub_options;

/* Brings the newest state of a model into the Hugging Face cache and gives its local path (free).
 * The functions that open a model download it too, but use a cached one without asking the hub. */
ISOTILE_API isotile_status isotile_pull(const char *model, const isotile_hub_options *options,
                                        char **path, isotile_error *err);

/* ---- Text ---- */

typedef struct isotile_tokenizer isotile_tokenizer;

/* Opens a model's tokenizer and chat template. Needs no weights and no known architecture. */
ISOTILE_API isotile_status isotile_tokenizer_open(const char *model, const isotile_hub_options *hub,
                                                  isotile_tokenizer **tokenizer,
                                                  isotile_error *err);
ISOTILE_API void isotile_tokenizer_close(isotile_tokenizer *tokenizer);

enum {
    ISOTILE_ADD_SPECIAL = 1,  /* add BOS and the like, if the tokenizer is set up to */
    ISOTILE_PARSE_SPECIAL = 2 /* text that spells a control token becomes that token */
};

/* Turns UTF-8 text into token ids (free). */
ISOTILE_API isotile_status isotile_tokenize(const isotile_tokenizer *tokenizer, const char *text,
                                            size_t n_bytes, uint32_t flags, int32_t **tokens,
                                            size_t *n_tokens, isotile_error *err);

/* Turns token ids into valid, NUL-terminated UTF-8 (free). Control tokens are spelled out. */
ISOTILE_API isotile_status isotile_detokenize(const isotile_tokenizer *tokenizer,
                                              const int32_t *tokens, size_t n_tokens, char **text,
                                              size_t *n_bytes, isotile_error *err);

/* The bytes that a token adds in the middle of a text, which need not be whole characters. The
 * tokenizer owns them. An id without a token has none. */
ISOTILE_API const char *isotile_token_bytes(const isotile_tokenizer *tokenizer, int32_t token,
                                            size_t *n_bytes);

/* Whether a token is a control token, which adds no text to a reply. */
ISOTILE_API bool isotile_token_is_special(const isotile_tokenizer *tokenizer, int32_t token);

enum {
    /* If the template has no place for tools, they, their calls and their results become text of
     * the messages, in the Hermes format. */
    ISOTILE_DESCRIBE_TOOLS = 1
};

typedef struct isotile_chat_options {
    size_t size;
    const char *template_source; /* Jinja text to use in place of the model's template */
    const char *date; /* what templates read as now: YYYY-MM-DD[THH:MM[:SS]]. By default the
                         environment's ISOTILE_DATE, else the clock. */
    uint64_t flags;
    const char *reasoning_effort; /* for a request that has none, such as "low" */
} isotile_chat_options;

ISOTILE_API bool isotile_has_chat_template(const isotile_tokenizer *tokenizer);

/* A JSON object (free) with the texts of the special tokens and of the template: bos_token,
 * eos_token, pad_token, unk_token and chat_template, each perhaps null, and any further *_token. */
ISOTILE_API isotile_status isotile_describe_tokenizer(const isotile_tokenizer *tokenizer,
                                                      char **json, isotile_error *err);

/* Renders a chat request: a JSON object with `messages` and optionally `tools`,
 * `documents`, `reasoning_effort`, `chat_template_kwargs`, `add_generation_prompt` (default true)
 * and `continue_final_message`, or a bare array of messages. With `continue_final_message`, the
 * prompt ends with the last message's text, so that the reply goes on from there.
 * Gives the prompt's text (free) and its tokens (free); pass NULL for a pair that is not wanted.
 * Only the template's own text yields control tokens, so the tokens can differ from what
 * isotile_tokenize makes of the text. */
ISOTILE_API isotile_status isotile_render_chat(const isotile_tokenizer *tokenizer,
                                               const char *request_json, size_t request_bytes,
                                               const isotile_chat_options *options, char **text,
                                               size_t *n_bytes, int32_t **tokens, size_t *n_tokens,
                                               isotile_error *err);

/* ---- Structured output ---- */

/* The texts that a reply may be. It does not change, so any thread may use it. It borrows its
 * tokenizer. */
typedef struct isotile_grammar isotile_grammar;

typedef struct isotile_grammar_options {
    size_t size;

    /* The answer's form: at most one of these four. Without one, it is free text. */
    const char *json_schema; /* JSON text */
    const char *regex;       /* matches the whole answer */
    const char *gbnf;        /* llama.cpp's notation, from the rule `root` */
    const char *const *choices;
    size_t n_choices;

    /* The reply may call these in place of an answer, or after one of free text. An empty
     * array keeps a model that has been shown tools from writing the control tokens of a call. */
    const char *tools;             /* JSON text: an array of OpenAI's function tools */
    const char *const *tool_names; /* only these may be called; default: all */
    size_t n_tool_names;
    const char *tool_format; /* such as "hermes"; default: that of the chat template */
    bool must_call;          /* the reply is calls alone */
    bool single_call;        /* default: several, unless the template cannot show such a turn */
    bool several_calls;      /* also then */

    bool may_think; /* the prompts are chats, in which a reasoning model may think first */
    const isotile_chat_options *chat; /* if they are rendered with another template */
} isotile_grammar_options;

/* A message about a part of the source says where that is. One about tools begins with "tool". */
ISOTILE_API isotile_status isotile_grammar_compile(const isotile_tokenizer *tokenizer,
                                                   const isotile_grammar_options *options,
                                                   isotile_grammar **grammar, isotile_error *err);

/* Requests, matchers and readers that use the grammar keep it alive. Accepts NULL. */
ISOTILE_API void isotile_grammar_close(isotile_grammar *grammar);

/* One reply's place in a grammar, for a program that samples by itself. One thread at a time. */
typedef struct isotile_matcher isotile_matcher;

/* The prompt, which may be empty, only tells whether the reply begins within a thought. */
ISOTILE_API isotile_status isotile_matcher_open(const isotile_grammar *grammar,
                                                const int32_t *prompt, size_t n_prompt,
                                                isotile_matcher **matcher, isotile_error *err);
ISOTILE_API void isotile_matcher_close(isotile_matcher *matcher);

/* Sets bit t % 32 of mask[t / 32] if token t may come next, and clears it if not. The mask has
 * (n_vocab + 31) / 32 words. End tokens are never set: isotile_matcher_get_state tells of them. */
ISOTILE_API isotile_status isotile_matcher_mask(isotile_matcher *matcher, uint32_t *mask,
                                                size_t n_vocab, isotile_error *err);

/* Adds tokens to the reply: all of them or, with ISOTILE_ERR_INVALID, none. */
ISOTILE_API isotile_status isotile_matcher_accept(isotile_matcher *matcher, const int32_t *tokens,
                                                  size_t n_tokens, isotile_error *err);

/* Takes back the last tokens, or all if there are fewer. */
ISOTILE_API void isotile_matcher_rollback(isotile_matcher *matcher, size_t n_tokens);

typedef enum isotile_match {
    ISOTILE_MATCH_PARTIAL = 0,  /* the reply must go on */
    ISOTILE_MATCH_COMPLETE = 1, /* it may end or go on */
    ISOTILE_MATCH_FINAL = 2     /* it must end */
} isotile_match;

ISOTILE_API isotile_match isotile_matcher_get_state(const isotile_matcher *matcher);

/* ---- Ranks ---- */

/* The processes that mpirun has started. Together they can run one engine: each holds its share of
 * the experts and attends for its share of the requests, and no bit depends on their number. Every
 * rank opens the engine with the same model and options. Rank 0 then uses it as any other, while
 * the rest call isotile_engine_follow. One engine at a time. */
typedef struct isotile_ranks isotile_ranks;

typedef struct isotile_ranks_options {
    size_t size;
    double timeout_seconds; /* a rank that is silent for so long counts as dead; default 10 */
} isotile_ranks_options;

/* This process's place among the ranks: 0 of 1 without mpirun. It needs no MPI. */
ISOTILE_API void isotile_ranks_place(uint64_t *rank, uint64_t *n_ranks);

/* All ranks call it, once. */
ISOTILE_API isotile_status isotile_ranks_join(const isotile_ranks_options *options,
                                              isotile_ranks **ranks, isotile_error *err);

/* Fails once any rank has failed or died, as all requests then do. Any thread. Accepts NULL. */
ISOTILE_API isotile_status isotile_ranks_check(isotile_ranks *ranks, isotile_error *err);

/* Close the engine first. It waits for the others, or with a `failure`, fails them with that.
 * Accepts NULL. */
ISOTILE_API void isotile_ranks_leave(isotile_ranks *ranks, const isotile_error *failure);

/* ---- Engine ---- */

typedef struct isotile_engine isotile_engine;

typedef struct isotile_engine_options {
    size_t size;
    const isotile_hub_options *hub;
    const char *device;     /* "cpu", "cuda", "cuda:N", "ascend" or "ascend:N" */
    const char *isa;        /* such as "avx2" or "neon"; default: the best that the CPU has */
    const char *weights;    /* convert to f32, f16, bf16, fp8, q8_0 or q4_0; default: as stored */
    const char *kv_type;    /* "f32", "f16" or "q8"; default: f16, but f32 with "f32" weights */
    uint64_t n_threads;     /* default: the cores that affinity and the cgroup quota allow */
    uint64_t context;       /* tokens per sequence; default: the model's own, if memory allows */
    uint64_t prefill_chunk; /* most prompt tokens in one step; default 512 */
    uint64_t max_streams;   /* most sequences in one step; default 64 */
    uint64_t kv_bytes;      /* the KV cache's budget; memory is touched only as it fills */
    bool no_prefix_cache;   /* requests share no computed tokens with each other */
    /* After a hit in the prefix cache, restore sliding windows from only the last 128 tokens. This
     * is approximate: a reply then depends on what was cached. */
    bool short_replay;
    const char *trace_path; /* write a timeline of the engine's work here, for ui.perfetto.dev */
    /* Speculation changes the speed, and no token or logprob. */
    const char *draft; /* "none", "ngram", a smaller model or a DSpark drafter; default: "ngram" on
                          the CPU, else "none" */
    uint64_t max_draft_tokens; /* for each sequence and step: up to 16; default 5 */
    uint64_t draft_tokens;  /* always verify so many; by default the confidence scheduler decides */
    const char *fp8_scales; /* "co-located" with their codes, the default, or "separate" */
    isotile_ranks *ranks;   /* borrowed; NULL: this process alone */
    const char *eplb;       /* how experts move: "hierarchical" (default), "global" or "off" */
    uint64_t redundant_experts; /* further slots in each layer, for replicas of busy experts */
    uint64_t rebalance_steps;   /* between two plans for a layer; default 1000 */
    /* Keeps computed tokens where later engines find them: a folder, or
     * redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]. A failure there is only a cache miss. */
    const char *kv_store;
    uint64_t kv_store_bytes;         /* a folder's quota; default 10 GiB */
    double kv_store_timeout_seconds; /* for one call to the store; default 2 */
    const char *lora; /* a PEFT adapter's folder or name, to merge into the weights */
} isotile_engine_options;

ISOTILE_API isotile_status isotile_engine_open(const char *model,
                                               const isotile_engine_options *options,
                                               isotile_engine **engine, isotile_error *err);

/* Close the engine's requests first. It gives a KV store up to 10 s to take what is still to be
 * written. Accepts NULL. */
ISOTILE_API void isotile_engine_close(isotile_engine *engine);

/* On a rank other than 0: does its share of the work until rank 0 closes its engine. */
ISOTILE_API isotile_status isotile_engine_follow(isotile_engine *engine, isotile_error *err);

/* The engine owns its tokenizer. */
ISOTILE_API const isotile_tokenizer *isotile_engine_tokenizer(const isotile_engine *engine);

typedef struct isotile_engine_info {
    size_t size;
    const char *isa;
    uint64_t n_threads;
    uint64_t context;
    uint64_t n_vocab; /* the length of a row of logits */
    uint64_t max_streams;
    uint64_t kv_bytes;            /* the KV cache's budget */
    const char *drafter;          /* "ngram", "model" or "dspark"; NULL if there is none */
    uint64_t n_ranks;             /* `max_streams` and `kv_bytes` are of all together */
    uint64_t n_layers, n_experts; /* the experts of each layer that has any */
    uint64_t expert_bytes;        /* of this rank */
    uint64_t block_tokens;        /* the unit in which prefixes are shared */
    uint64_t n_cache_blocks;      /* about how many the prefix cache keeps */
    const char *store_namespace;  /* engines with the same can share a KV store; NULL without one */
    uint64_t weights_version;     /* 0 as loaded, and one more with each update */
    uint64_t width;               /* of a hidden state, and so of an embedding */
    const char *pooling;          /* "last" or "mean" for an embedding model, and else NULL */
    bool generates; /* false for a model without a head, which gives only embeddings */
} isotile_engine_info;

ISOTILE_API void isotile_engine_get_info(const isotile_engine *engine, isotile_engine_info *info);

/* The first four are the present state, and the rest count from the start. */
typedef struct isotile_engine_stats {
    size_t size;
    uint64_t n_running, n_waiting;  /* sequences, with and without a place in the KV cache */
    uint64_t n_pages_used, n_pages; /* of the KV cache; a page that is only cached is not used */
    uint64_t n_steps, n_preemptions;
    uint64_t n_prompt_tokens, n_cached_tokens; /* of the requests that have begun */
    uint64_t n_generated_tokens;
    uint64_t n_late_masks; /* so hard to work out that their sequences sat out some steps */
    uint64_t n_decode_steps, n_drafted, n_verified, n_accepted; /* see isotile_speculation */
    uint64_t n_window_pages_used, n_window_pages; /* the present state of the sliding windows */
    uint64_t n_replayed_tokens;             /* to restore those, or recurrent state, after a hit */
    uint64_t n_rebalances, n_moved_experts; /* new placements of a layer; slots that they changed */
    uint64_t n_prefill_rows, prefill_microseconds; /* of the steps that were mostly prompts */
    /* Of the KV store: tokens that the prefix cache lacked, and those that were found there. */
    uint64_t n_store_queried_tokens, n_store_found_tokens, store_read_microseconds;
    uint64_t n_store_writes, n_store_drops, n_store_corrupt; /* objects */
    uint64_t n_store_errors;
} isotile_engine_stats;

ISOTILE_API void isotile_engine_get_stats(const isotile_engine *engine,
                                          isotile_engine_stats *stats);

/* How many drafts were accepted in each of the first `n_places` places of a step. */
ISOTILE_API void isotile_engine_get_acceptance(const isotile_engine *engine, uint64_t *n_accepted,
                                               size_t n_places);

/* Tells what is wrong with the KV store, if anything: ISOTILE_ERR_IO if it has refused the last
 * write, as a full one does, and another error while it cannot be reached. Requests never fail for
 * that, and the engine goes on trying. */
ISOTILE_API isotile_status isotile_engine_check_store(const isotile_engine *engine,
                                                      isotile_error *err);

/* How many rows each expert has had, as [n_layers][n_experts], and how many each rank's experts
 * have had, as [n_layers][n_ranks]. Either may be NULL. */
ISOTILE_API void isotile_engine_get_loads(const isotile_engine *engine, uint64_t *expert_loads,
                                          uint64_t *rank_loads);

/* Adds to the timeline, if there is one, what the calling thread did for the last `seconds`. */
ISOTILE_API void isotile_trace_add(isotile_engine *engine, const char *name, double seconds);

/* Writes out the timeline so far, and tells whether all of it could be written. */
ISOTILE_API isotile_status isotile_trace_flush(isotile_engine *engine, isotile_error *err);

/* A name for everything that decides the output besides prompt, settings and seed. The engine keeps
 * the string, also after an update. The first call on a new model file reads all its weights. */
ISOTILE_API isotile_status isotile_engine_fingerprint(isotile_engine *engine,
                                                      const char **fingerprint, isotile_error *err);

/* Describes a model as a JSON object (free) without loading its weights: architecture, parameters,
 * layers, width, heads, kv_heads, head_size, vocabulary, context, weight_types (name to bytes),
 * weight_bytes, working_bytes, kv_bytes_per_token, kv_bytes (the cache's budget if memory is to
 * spare), memory_bytes (with one full context), available_bytes (on the device now), chat_template,
 * sampling (the default settings), path, cpu_fallbacks (the operators that the device lacks), and
 * with a drafter also drafter (kind, tokens, weight_bytes). An embedding model also has pooling. A
 * model with experts also has experts, experts_per_token and expert_bytes. One with sliding windows
 * has window_tokens, replay_tokens and window_bytes_per_token, which kv_bytes_per_token leaves out.
 * One with recurrent layers has recurrent_layers, and the state_bytes of each sequence. One with
 * LongRoPE has short_context. */
ISOTILE_API isotile_status isotile_describe_model(const char *model,
                                                  const isotile_engine_options *options,
                                                  char **json, isotile_error *err);

/* ---- Generation ---- */

enum {
    ISOTILE_MAX_CHOICES = 128,
    ISOTILE_MAX_TOP_LOGPROBS = 20
};

/* Tells that isotile_request_wait has news. It runs on the engine's thread, or within
 * isotile_request_open, so it must be quick, and it may not call this library. It is never called
 * once the request is closed. */
typedef void (*isotile_notify_fn)(void *user);

typedef struct isotile_tokens {
    const int32_t *ids;
    size_t n_ids;
} isotile_tokens;

/* Zero is a meaningful value for most of these settings, so begin with isotile_sampling_init. */
typedef struct isotile_sampling {
    size_t size;
    uint64_t max_tokens; /* 0: until an end token or the end of the context */
    uint64_t seed;
    bool has_seed;            /* false: pick a random seed, which isotile_request_seed reports */
    bool ignore_eos;          /* end tokens do not end the reply */
    bool keep_logits;         /* give each token's row of logits */
    bool await_store;         /* done only once the KV store has its blocks, or has failed */
    float temperature;        /* 0 picks the likeliest token */
    int32_t top_k;            /* 0: off */
    float top_p;              /* 1: off */
    float min_p;              /* 0: off */
    float repetition_penalty; /* 1: off. Applies to tokens of the prompt and the reply. */
    float presence_penalty;   /* 0: off. Applies to tokens of the reply. */
    float frequency_penalty;  /* 0: off. Applies to tokens of the reply. */
    const char *const *stop;  /* the reply ends before the first of these strings */
    size_t n_stop;
    const int32_t *bias_tokens; /* bias_values[i] is added to the logit of bias_tokens[i] */
    const float *bias_values;
    size_t n_bias;
    const int32_t *stop_tokens; /* further end tokens, which ignore_eos leaves on */
    size_t n_stop_tokens;
    uint64_t min_tokens; /* until the reply has this many, no end token or stop string ends it */
    /* Independent replies, which share the prompt's work. The first is the reply that the seed
     * gives alone. 0: one. */
    uint64_t n_choices;
    uint32_t top_logprobs;  /* give this many of the likeliest tokens with each token */
    bool score_prompt;      /* first give an output for each token of the prompt but its first */
    bool prompt_only;       /* generate nothing */
    bool keep_stop;         /* the text includes the stop string */
    bool keep_special;      /* the text spells out control tokens, other than a final end token */
    const char *cache_salt; /* only requests with the same salt share computed tokens */
    isotile_notify_fn notify;
    void *notify_user;
    /* Holds the reply to a grammar of the engine's tokenizer. Where the grammar has no more to add,
     * the reply ends, whatever ignore_eos and min_tokens say. */
    const isotile_grammar *grammar;
    /* For each choice, the tokens that an earlier run of this request gave, here or elsewhere. They
     * come out again at once, with their text, and the reply goes on as that run would have. */
    const isotile_tokens *resumed;
    /* With score_prompt, so many of the prompt's first tokens get no output, and may be cached. */
    uint64_t n_unscored;
} isotile_sampling;

/* A seed as a request without one gets: below 2^53, so that it survives any reader of JSON. */
ISOTILE_API uint64_t isotile_random_seed(void);

/* Fills `sampling`, of `size` bytes, with the model's own default settings. */
ISOTILE_API void isotile_sampling_init(const isotile_engine *engine, isotile_sampling *sampling,
                                       size_t size);

typedef enum isotile_finish {
    ISOTILE_FINISH_NONE = 0,
    ISOTILE_FINISH_STOP = 1,  /* an end token, a stop string or the grammar's end */
    ISOTILE_FINISH_LENGTH = 2 /* max_tokens, or the context is full */
} isotile_finish;

typedef struct isotile_logprob {
    int32_t token;
    float logprob;
} isotile_logprob;

/* One token. Its pointers last until the next call on the same request. */
typedef struct isotile_output {
    size_t size;
    int32_t token;
    float logprob;    /* from the raw logits */
    const char *text; /* valid UTF-8 that became final with this token; may be empty */
    size_t n_bytes;
    const float *logits;   /* with keep_logits, the row that the token was drawn from */
    isotile_finish finish; /* set on a choice's last token, which may be the end token itself */
    uint32_t choice;
    bool is_prompt;             /* a token of the prompt, from score_prompt; it has no text */
    uint32_t rank;              /* with top_logprobs, the token's own place: 1 for the likeliest */
    const isotile_logprob *top; /* the likeliest first; without those that have no chance */
    size_t n_top;
    double seconds;         /* from the opening of the request until the engine had this token */
    bool is_resumed;        /* one of the sampling's `resumed`; it has no logprobs and no logits */
    const float *embedding; /* NULL unless it is the output of isotile_embedding_open */
    size_t n_dimensions;
} isotile_output;

typedef struct isotile_request isotile_request;

/* Queues a prompt. The engine works on it from now on, whether or not its tokens are read. Open
 * requests share the engine's steps, and none changes another's output. */
ISOTILE_API isotile_status isotile_request_open(isotile_engine *engine, const int32_t *prompt,
                                                size_t n_prompt, const isotile_sampling *sampling,
                                                isotile_request **request, isotile_error *err);

typedef enum isotile_request_state {
    ISOTILE_REQUEST_BUSY = 0,  /* the next token is not there yet */
    ISOTILE_REQUEST_READY = 1, /* isotile_request_next has a token, or an error, at once */
    ISOTILE_REQUEST_DONE = 2   /* all tokens of all choices have been read */
} isotile_request_state;

/* Waits while the request is busy, for at most `seconds`; without a limit if that is negative. */
ISOTILE_API isotile_request_state isotile_request_wait(isotile_request *request, double seconds);

/* Waits for the next token. Those of several choices come mixed, each choice's in order. */
ISOTILE_API isotile_status isotile_request_next(isotile_request *request, isotile_output *output,
                                                isotile_error *err);

ISOTILE_API uint64_t isotile_request_seed(const isotile_request *request);

/* How many prompt tokens came from the prefix cache or the KV store. Known once the first token is
 * out. */
ISOTILE_API size_t isotile_request_cached_tokens(const isotile_request *request);

typedef struct isotile_stored {
    size_t size;
    uint64_t n_blocks; /* the unbroken run from the start that the KV store has */
    char last_key[72]; /* of the last of them, in hexadecimal; empty if there is none */
} isotile_stored;

/* For a request with await_store that is done. */
ISOTILE_API void isotile_request_get_stored(const isotile_request *request, isotile_stored *stored);

/* A sequence yields 1 + n_accepted / n_steps tokens a step. Without a drafter all are zero. */
typedef struct isotile_speculation {
    size_t size;
    uint64_t n_steps;    /* of each sequence, after the one that gave its first token */
    uint64_t n_drafted;  /* tokens that a drafter or the grammar proposed */
    uint64_t n_verified; /* of those, the ones that got a row in a step */
    uint64_t n_accepted; /* of those, the ones that the model picked too */
} isotile_speculation;

/* Of all choices so far. It is final once the last token is out. */
ISOTILE_API void isotile_request_get_speculation(const isotile_request *request,
                                                 isotile_speculation *speculation);

/* How long the request waited for a place in the engine. Known once the first token is out. */
ISOTILE_API double isotile_request_queue_seconds(const isotile_request *request);

/* Cancels the request if it is still running, without waiting for the engine. Accepts NULL. */
ISOTILE_API void isotile_request_close(isotile_request *request);

/* Makes one isotile_request_next or isotile_score that is running, or else the next one, return
 * ISOTILE_ERR_CANCELLED. The request goes on. Safe to call from a signal handler. */
ISOTILE_API void isotile_engine_interrupt(isotile_engine *engine);

/* ---- Embeddings ---- */

typedef enum isotile_norm {
    ISOTILE_NORM_OWN = 0,  /* length 1, unless the model's modules.json has no Normalize */
    ISOTILE_NORM_UNIT = 1, /* length 1 */
    ISOTILE_NORM_NONE = 2
} isotile_norm;

typedef struct isotile_embedding_options {
    size_t size;
    const char *pooling;    /* "last" or "mean"; default: the model's own, if it has one */
    uint64_t n_dimensions;  /* keep only the first, before the norm; default: all */
    const char *cache_salt; /* these three as in isotile_sampling */
    isotile_notify_fn notify;
    void *notify_user;
    isotile_norm norm;
} isotile_embedding_options;

/* The tokens (free) by which the model embeds a text: with the end token that its tokenizer may
 * add, or as a user's message if its files ask for the chat template. */
ISOTILE_API isotile_status isotile_embedding_tokenize(const isotile_engine *engine,
                                                      const char *text, size_t n_bytes,
                                                      int32_t **tokens, size_t *n_tokens,
                                                      isotile_error *err);

/* Queues tokens that fit the context. The request has one output, with their embedding, and is used
 * and closed as any other. It does not work across ranks. */
ISOTILE_API isotile_status isotile_embedding_open(isotile_engine *engine, const int32_t *tokens,
                                                  size_t n_tokens,
                                                  const isotile_embedding_options *options,
                                                  isotile_request **request, isotile_error *err);

/* ---- Training loops ----
 *
 * All tokens of a request come from one version of the weights: the one that the engine has when it
 * lets the request in. One that is opened during a pause or an update waits for the end of that. */

/* What becomes of the requests that were opened before a pause. */
typedef enum isotile_pause_mode {
    ISOTILE_PAUSE_ABORT = 0, /* after their tokens so far, they give ISOTILE_ERR_ABORTED */
    ISOTILE_PAUSE_WAIT = 1,  /* they run to their ends first */
    ISOTILE_PAUSE_KEEP = 2   /* they stand still until the resume, but an update aborts them */
} isotile_pause_mode;

/* Returns once nothing is computed any more, or another thread has resumed. A later pause changes
 * the mode, and one resume ends them all. */
ISOTILE_API isotile_status isotile_engine_pause(isotile_engine *engine, isotile_pause_mode mode,
                                                isotile_error *err);
ISOTILE_API void isotile_engine_resume(isotile_engine *engine);
ISOTILE_API bool isotile_engine_is_paused(const isotile_engine *engine);

/* Contiguous, in host memory. */
typedef struct isotile_tensor {
    const char *name; /* as in a Hugging Face checkpoint or state_dict() */
    const char *type; /* as in safetensors: "F32", "F16" or "BF16" */
    const uint64_t *shape;
    size_t n_dims;
    const void *data;
    size_t n_bytes;
} isotile_tensor;

typedef struct isotile_update {
    size_t size;
    const isotile_hub_options *hub;

    /* At most one of these three. Tensors may be any part of the model. */
    const char *model; /* a whole one, an adapter's folder, or safetensors without a config.json */
    const isotile_tensor *tensors;
    size_t n_tensors;
    const void *safetensors; /* the bytes of such a file */
    size_t safetensors_bytes;

    /* An adapter takes the place of an earlier one, and "none" removes that. Without either, the
     * weights that are not replaced stay as they are. */
    const char *lora;        /* a folder or a name */
    const char *lora_config; /* adapter_config.json's text: the tensors are then an adapter's */
} isotile_update;

/* Replaces weights in place, each in the type that it has in the engine. All is read and checked
 * first, so after a refusal the old weights serve on. Unless the engine is paused, open requests
 * then run to their ends. Nothing that was cached is used with other weights. */
ISOTILE_API isotile_status isotile_engine_update(isotile_engine *engine,
                                                 const isotile_update *update, isotile_error *err);

/* The weights_version behind the request's tokens. Known once the first is out. */
ISOTILE_API uint64_t isotile_request_version(const isotile_request *request);

/* As isotile_engine_fingerprint, for the present weights_version or an earlier one. */
ISOTILE_API isotile_status isotile_engine_fingerprint_of(isotile_engine *engine, uint64_t version,
                                                         const char **fingerprint,
                                                         isotile_error *err);

/* ---- Reading a chat's reply ---- */

/* Parts one choice, as it streams, into thinking, answer and tool calls. One thread at a time. */
typedef struct isotile_reader isotile_reader;

typedef enum isotile_piece_kind {
    ISOTILE_PIECE_THOUGHT = 0,
    ISOTILE_PIECE_ANSWER = 1,
    ISOTILE_PIECE_CALL = 2,      /* begins a call; the text is the tool's name */
    ISOTILE_PIECE_ARGUMENTS = 3, /* these join into the JSON object of the call */
    ISOTILE_PIECE_CALL_END = 4   /* the arguments are whole; there is no text */
} isotile_piece_kind;

/* Its pointers last until the next call on the same reader. */
typedef struct isotile_piece {
    size_t size;
    isotile_piece_kind kind;
    const char *text;
    size_t n_bytes;
    const char *call_id; /* with ISOTILE_PIECE_CALL; it follows from prompt, seed and choice */
} isotile_piece;

/* Takes what the request was opened with. Calls are read only if its grammar has tools. */
ISOTILE_API isotile_status isotile_reader_open(const isotile_tokenizer *tokenizer,
                                               const int32_t *prompt, size_t n_prompt,
                                               const isotile_sampling *sampling,
                                               isotile_reader **reader, isotile_error *err);
ISOTILE_API void isotile_reader_close(isotile_reader *reader);

/* Takes the choice's next output. */
ISOTILE_API isotile_status isotile_reader_add(isotile_reader *reader, const isotile_output *output,
                                              isotile_error *err);

/* Gives the next piece that has become certain, or returns false. */
ISOTILE_API bool isotile_reader_next(isotile_reader *reader, isotile_piece *piece);

/* ---- Measurement ---- */

/* Receives the logits that follow tokens[index], and the logprob that they give tokens[index + 1]
 * (0 after the last token). Return false to cancel. */
typedef bool (*isotile_score_fn)(void *user, size_t index, const float *logits, float logprob);

/* Runs the model over tokens that fit the context and reports each position in order. */
ISOTILE_API isotile_status isotile_score(isotile_engine *engine, const int32_t *tokens,
                                         size_t n_tokens, isotile_score_fn report, void *user,
                                         isotile_error *err);

typedef struct isotile_bench_round {
    size_t size;
    uint64_t n_streams; /* at most the engine's max_streams; default 1 */
    uint64_t n_depth;   /* tokens in each stream before the clock starts */
    uint64_t n_prefill;
    uint64_t n_decode;
    double prefill_seconds; /* result */
    double decode_seconds;  /* result */
    /* Results too: the energy of the whole processors or card, whatever else ran there. */
    double prefill_joules, decode_joules; /* NaN if they cannot be measured */
    const char *energy_counters; /* "gpu", "package" and "dram", joined by "+"; NULL if none */
    isotile_error energy_error;  /* why there are none */
} isotile_bench_round;

/* Times one round through the scheduler and sampler, without cache hits. It first waits for
 * the engine to be idle; open no request meanwhile. */
ISOTILE_API isotile_status isotile_bench(isotile_engine *engine, isotile_bench_round *round,
                                         isotile_error *err);

/* ---- Scans, selection, ordering and sparse products ----
 *
 * These operators need no model. Their results have the same bits at any thread count and on any
 * instruction set, except for the payloads of NaNs.
 *
 * Arrays are contiguous, aligned to their elements and shorter than 2^31. A zeroed view or span is
 * an absent one. No other thread may write to an array during a call. Outputs overlap nothing,
 * except where a field says that they may. A "sum type" is F32 for floats, and I32, which wraps,
 * for integers. Indices are I32 or U32. Masks and flags are I8, and any value but zero is true. */

typedef enum isotile_type {
    ISOTILE_F32 = 1,
    ISOTILE_F16 = 2,
    ISOTILE_I32 = 3,
    ISOTILE_I16 = 4,
    ISOTILE_I8 = 5,
    ISOTILE_U32 = 6 /* only for indices */
} isotile_type;

typedef struct isotile_view {
    const void *data;
    size_t length; /* in elements */
    isotile_type type;
} isotile_view;

typedef struct isotile_span {
    void *data;
    size_t length;
    isotile_type type;
} isotile_span;

/* The threads and scratch memory of the operators. Any thread may use it, and calls take turns.
 * Its threads do not survive a fork. */
typedef struct isotile_ops isotile_ops;

typedef struct isotile_ops_options {
    size_t size;
    const char *isa;  /* by default the fastest that this processor has */
    size_t n_threads; /* by default one for each core */
} isotile_ops_options;

ISOTILE_API isotile_status isotile_ops_open(const isotile_ops_options *options, isotile_ops **ops,
                                            isotile_error *err);
ISOTILE_API void isotile_ops_close(isotile_ops *ops);
ISOTILE_API const char *isotile_ops_isa(const isotile_ops *ops);
ISOTILE_API size_t isotile_ops_threads(const isotile_ops *ops);

/* out[i] = start + x[0] + ... + x[i], counting from the beginning of i's row. */
typedef struct isotile_scan_args {
    size_t size;
    isotile_view x;
    isotile_span out;  /* of the sum type; may be x */
    size_t row_length; /* 0: one row. The last row may be short. */
    double start;      /* a whole number for integers */
} isotile_scan_args;

ISOTILE_API isotile_status isotile_scan(isotile_ops *ops, const isotile_scan_args *args,
                                        isotile_error *err);

/* out[b] = the last output of a scan of block b, or zero for a block past the end of x. */
typedef struct isotile_block_sum_args {
    size_t size;
    isotile_view x;
    isotile_span out; /* of the sum type, with enough blocks to cover x */
    size_t block_length;
} isotile_block_sum_args;

ISOTILE_API isotile_status isotile_block_sum(isotile_ops *ops, const isotile_block_sum_args *args,
                                             isotile_error *err);

/* Completes a scan from the scans of its rows. Block b begins with the carry sums[0] + ... +
 * sums[b - 1]. Each of its rows becomes x + carry, and that row's last output is the next carry. */
typedef struct isotile_add_carry_args {
    size_t size;
    isotile_view x;    /* F32 or I32 */
    isotile_view sums; /* of x's type, with enough blocks to cover x */
    isotile_span out;  /* may be x */
    size_t block_length;
    size_t row_length; /* 0: a block is one row */
} isotile_add_carry_args;

ISOTILE_API isotile_status isotile_add_carry(isotile_ops *ops, const isotile_add_carry_args *args,
                                             isotile_error *err);

/* out[i] = x[i] if i is 0 or starts[i] is set, and else out[i - 1] + x[i]. */
typedef struct isotile_segmented_scan_args {
    size_t size;
    isotile_view x;
    isotile_view starts;
    isotile_span out; /* of the sum type */
} isotile_segmented_scan_args;

ISOTILE_API isotile_status isotile_segmented_scan(isotile_ops *ops,
                                                  const isotile_segmented_scan_args *args,
                                                  isotile_error *err);

/* out[r] = the sum of segment r, in ascending order. Give either `indptr` or `ends`. */
typedef struct isotile_segmented_sum_args {
    size_t size;
    isotile_view x;
    isotile_view indptr; /* one more than there are segments, rising from 0 to x's length */
    isotile_view ends;   /* flags on each segment's last element; what follows the last is unused */
    isotile_span out;    /* of the sum type */
} isotile_segmented_sum_args;

ISOTILE_API isotile_status isotile_segmented_sum(isotile_ops *ops,
                                                 const isotile_segmented_sum_args *args,
                                                 isotile_error *err);

enum {
    ISOTILE_SCALED = 1 /* y = fma(alpha, A x, beta * y). A beta of zero does not read y. */
};

/* y = A x for a CSR matrix, with one ascending chain of FMAs for each row. If a column is out of
 * range, a scaled product leaves y as it was, and a plain one leaves it unspecified. */
typedef struct isotile_spmv_args {
    size_t size;
    isotile_view values;
    isotile_view indptr;
    isotile_view columns;
    isotile_view x; /* of the type of `values` */
    isotile_span y; /* of the sum type */
    uint64_t flags;
    double alpha, beta; /* whole numbers for integers */
} isotile_spmv_args;

ISOTILE_API isotile_status isotile_spmv(isotile_ops *ops, const isotile_spmv_args *args,
                                        isotile_error *err);

enum {
    ISOTILE_ONE_BASED = 1 /* index i means x[i - 1], and index 0 means zero */
};

/* out[j] = x[indices[j]], or that times factors[j], or minuends[j] minus that. All but the indices
 * have one type, which is not I8. Integers wrap. */
typedef struct isotile_gather_args {
    size_t size;
    isotile_view x;
    isotile_view indices;
    isotile_view factors;
    isotile_view minuends;
    isotile_span out;
    uint64_t flags;
} isotile_gather_args;

ISOTILE_API isotile_status isotile_gather(isotile_ops *ops, const isotile_gather_args *args,
                                          isotile_error *err);

typedef enum isotile_comparison {
    ISOTILE_BY_MASK = 0,
    ISOTILE_LESS = 1,
    ISOTILE_GREATER = 2,
    ISOTILE_EQUAL = 3,
    ISOTILE_LESS_EQUAL = 4,
    ISOTILE_GREATER_EQUAL = 5,
    ISOTILE_NOT_EQUAL = 6 /* the only one that a NaN passes */
} isotile_comparison;

enum {
    ISOTILE_SPLIT = 1 /* the elements that fail follow those that pass, also in order */
};

/* Keeps, in order, the elements that a mask or a comparison passes. Without outputs it only counts.
 * An output may be longer than needed, and its rest is not touched. */
typedef struct isotile_select_args {
    size_t size;
    isotile_view x; /* not I8; may be absent if there is a mask and no `out` */
    isotile_view mask;
    isotile_view indices; /* moved along into out_indices; by default the positions in x */
    isotile_span out;
    isotile_span out_indices; /* I32 */
    uint64_t flags;
    double pivot; /* is rounded to the type of x, to F32 for I16, and not at all for I32 */
    isotile_comparison comparison;
} isotile_select_args;

/* `n_passed` may be NULL. It is set even if an output is too short, which is an error. */
ISOTILE_API isotile_status isotile_select(isotile_ops *ops, const isotile_select_args *args,
                                          size_t *n_passed, isotile_error *err);

enum {
    ISOTILE_REVERSED = 1 /* isotile_sort descends, and isotile_top_k takes the smallest */
};

/* Both of these order each row, and equal elements by their position. Floats rank by sign and then
 * by their bits: negative NaNs, -infinity, ..., -0, +0, ..., infinity, positive NaNs. */
typedef struct isotile_order_args {
    size_t size;
    isotile_view x;         /* not I8 */
    isotile_span out;       /* of x's type; may be absent */
    isotile_span positions; /* I32, within the row; may be absent */
    size_t row_length;      /* 0: one row. Otherwise it divides x's length. */
    size_t k;               /* how many of each row isotile_top_k gives */
    uint64_t flags;
} isotile_order_args;

/* Ascending. */
ISOTILE_API isotile_status isotile_sort(isotile_ops *ops, const isotile_order_args *args,
                                        isotile_error *err);

/* The largest, in descending order. */
ISOTILE_API isotile_status isotile_top_k(isotile_ops *ops, const isotile_order_args *args,
                                         isotile_error *err);

/* Counts finite values in equal bins from the lowest to the highest. With n bins, a value's bin is
 * the number of edges lowest + j * (highest - lowest) / n, for j from 1 to n - 1 and in double
 * precision, that are at most the value. */
typedef struct isotile_histogram_args {
    size_t size;
    isotile_view x;      /* not I8 */
    isotile_span counts; /* I32, one for each bin */
    isotile_span range;  /* two of x's type, for the lowest and the highest; may be absent */
} isotile_histogram_args;

ISOTILE_API isotile_status isotile_histogram(isotile_ops *ops, const isotile_histogram_args *args,
                                             isotile_error *err);

enum {
    ISOTILE_AFTER_EQUALS = 1 /* find the first element that is greater than the value */
};

/* out[j] = the first position in `sorted` that holds at least values[j], or else its length.
 * The zeros are equal here, and a NaN is greater than any number. The order is not checked. */
typedef struct isotile_search_args {
    size_t size;
    isotile_view sorted; /* not I8 */
    isotile_view values; /* of the same type */
    isotile_span out;    /* I32 */
    uint64_t flags;
} isotile_search_args;

ISOTILE_API isotile_status isotile_search_sorted(isotile_ops *ops, const isotile_search_args *args,
                                                 isotile_error *err);

enum {
    ISOTILE_UPPER = 1,       /* use the part above the diagonal, and not that below it */
    ISOTILE_COLUMN_MAJOR = 2 /* of the matrices in x; those in out are always row-major */
};

/* Inverts the identity plus the strictly triangular part of each square matrix in x. Every product
 * and every difference is rounded to the type of `out`. */
typedef struct isotile_tri_inverse_args {
    size_t size;
    isotile_view x;   /* F32 or F16 */
    isotile_span out; /* of x's type, or F32 */
    size_t order;     /* the rows of one matrix */
    uint64_t flags;
} isotile_tri_inverse_args;

ISOTILE_API isotile_status isotile_tri_inverse(isotile_ops *ops,
                                               const isotile_tri_inverse_args *args,
                                               isotile_error *err);

enum {
    ISOTILE_SUBTRACT = 1
};

/* out[i] = a[i] + b[i], or a[i] - b[i]. All have one type, which is not I8. */
typedef struct isotile_add_args {
    size_t size;
    isotile_view a, b;
    isotile_span out; /* may be a or b */
    uint64_t flags;
} isotile_add_args;

ISOTILE_API isotile_status isotile_add(isotile_ops *ops, const isotile_add_args *args,
                                       isotile_error *err);

/* out[m][n] = a[m][k] times the transpose of b[n][k], as one ascending chain of F32 FMAs that is
 * rounded once. All are F32, or all F16. */
typedef struct isotile_matmul_args {
    size_t size;
    isotile_view a, b;
    isotile_span out;
    size_t m, n, k;
} isotile_matmul_args;

ISOTILE_API isotile_status isotile_matmul(isotile_ops *ops, const isotile_matmul_args *args,
                                          isotile_error *err);

/* ---- The tile compiler ----
 *
 * It takes a Triton kernel as TTIR, in the usual or the generic form, or as its own IR. Every
 * target gives the same bits at any thread count and on any instruction set, except for the
 * payloads of NaNs and what depends on the order of atomics. A kernel is code: it can touch any
 * memory of the process, so compile only what you would run. Any thread may use a kernel. */

typedef struct isotile_kernel isotile_kernel;

enum {
    /* An access outside its tensor fails the launch, and does not happen. */
    ISOTILE_CHECK_BOUNDS = 1,
    /* For Ascend: float sums may be taken in another order, which changes their bits. */
    ISOTILE_REASSOCIATE = 2,
    /* For Ascend: the caller vouches that different parameters reach different memory. */
    ISOTILE_DISJOINT_TENSORS = 4
};

typedef struct isotile_kernel_options {
    size_t size;
    const char *source_name; /* for messages about the text */
    const char *target;      /* "cpu", the default, "interpreter", "ascend-a2", "ascend-a3" or
                              * "ascend-950". A pipe program names its own. */
    const char *isa;         /* by default the fastest that this processor has */
    const char *disable;     /* passes, with commas between them */
    const char *last_pass;   /* see isotile_kernel_translate. The interpreter runs the IR after this
                              * pass, and by default the kernel as it was written. */
    const char *compiler;    /* by default ISOTILE_CC, CC, or else cc, gcc or clang */
    const char *cache_folder; /* by default "kernels" in isotile's cache */
    uint64_t flags;
    /* For Ascend. */
    const char *pipeline;    /* "unroll", "skew", "dynamic", or by default "auto": the fastest */
    const char *vector_mode; /* on the 950 "simd", "simt", or by default "mixed" */
    size_t n_slots;          /* of a buffer between pipes, if they fit: 1 to 4, and by default 2 */
    const char *emit; /* "ascend-c" has isotile_kernel_translate give that for a pipe program */
} isotile_kernel_options;

/* A chip that the simulator models. Its name is a target, and lasts as long as the library. */
typedef struct isotile_chip_info {
    size_t size;
    const char *name;
    size_t n_cube_cores, n_vector_cores; /* each cube core heads a group */
    size_t ub_bytes, l1_bytes;           /* of one core */
} isotile_chip_info;

/* False after the last chip. */
ISOTILE_API bool isotile_chip_get_info(size_t index, isotile_chip_info *info);

/* A target's passes in their order, and NULL after the last. The pointers may be NULL. */
ISOTILE_API const char *isotile_pass_name(const char *target, size_t index, bool *is_optional);

/* The IR after `last_pass`, or without that the target's source: C, or a pipe program, which
 * isotile_kernel_compile also takes. Needs no C compiler. Free `text`. */
ISOTILE_API isotile_status isotile_kernel_translate(const char *source, size_t n_bytes,
                                                    const isotile_kernel_options *options,
                                                    char **text, isotile_error *err);

ISOTILE_API isotile_status isotile_kernel_compile(const char *source, size_t n_bytes,
                                                  const isotile_kernel_options *options,
                                                  isotile_kernel **kernel, isotile_error *err);
ISOTILE_API void isotile_kernel_close(isotile_kernel *kernel);

/* Its strings last as long as the kernel. */
typedef struct isotile_kernel_info {
    size_t size;
    const char *name;
    size_t n_parameters;
    const char *const *parameter_types; /* ptr, i1, i8, i16, i32, i64, f16, bf16, f32, f64... */
    size_t scratch_bytes;               /* for each thread */
    const char *object_path;            /* in the cache; NULL unless the target is the CPU */
    const char *target;
    const char *const *parameter_names; /* one may be NULL */
} isotile_kernel_info;

ISOTILE_API void isotile_kernel_get_info(const isotile_kernel *kernel, isotile_kernel_info *info);

/* The bytes that a pointer may reach. Both ends zero: they are not known, and are not checked. */
typedef struct isotile_extent {
    uintptr_t begin, end;
} isotile_extent;

typedef struct isotile_launch_args {
    size_t size;
    uint32_t grid[3];          /* each below 2^31; with a zero, nothing runs */
    const uint64_t *arguments; /* for each parameter, its bits at the low end */
    size_t n_arguments;
    const isotile_extent *extents; /* for each parameter; if NULL, no bounds are checked */
    /* Gets each line that the kernel prints, without its line break, in the order of the programs
     * and on the calling thread. It may not use the `ops`. May be NULL. */
    void (*print)(void *context, const char *line);
    void *print_context;
} isotile_launch_args;

/* Runs all programs of the grid on the threads of `ops`, and returns when they are done. A failed
 * assertion or check ends the launch early, and what was stored before stays. */
ISOTILE_API isotile_status isotile_kernel_launch(isotile_ops *ops, const isotile_kernel *kernel,
                                                 const isotile_launch_args *args,
                                                 isotile_error *err);

/* ---- The pipe simulator ----
 *
 * It runs a kernel that was compiled for Ascend, or a pipe program, on the calling thread. Values
 * are real, and times are modelled. isotile_kernel_launch does the same with default options. */

typedef struct isotile_simulation isotile_simulation;

enum {
    ISOTILE_TIMING_ONLY = 1,  /* compute only scalars, write nothing, and look for no races */
    ISOTILE_KEEP_TIMELINE = 2 /* for the formats "trace" and "html" */
};

typedef struct isotile_simulate_options {
    size_t size;
    uint64_t flags;
    uint64_t step_limit; /* by default ISOTILE_STEP_LIMIT, or else 200 million */
    size_t n_groups;     /* of cores; by default all that the chip has */
    /* Where these bytes of GM are in this process, or NULL, which makes the access a finding. By
     * default an address is the process's own, and is checked only against the launch's `extents`:
     * it must lie in one of them, unless a pointer's is not known. */
    void *(*reach)(void *context, uint64_t address, size_t n_bytes);
    void *reach_context;
} isotile_simulate_options;

/* The first finding is the error. `simulation` may be NULL. Otherwise close what it is set to,
 * which after a finding or a failed assertion is not NULL either. It may outlive the kernel. */
ISOTILE_API isotile_status isotile_kernel_simulate(const isotile_kernel *kernel,
                                                   const isotile_launch_args *args,
                                                   const isotile_simulate_options *options,
                                                   isotile_simulation **simulation,
                                                   isotile_error *err);

/* `format` is "text" or "json" for the findings and the figures, "trace" for Perfetto, or "html".
 * Free `text`. */
ISOTILE_API isotile_status isotile_simulation_render(const isotile_simulation *simulation,
                                                     const char *format, char **text,
                                                     isotile_error *err);
ISOTILE_API void isotile_simulation_close(isotile_simulation *simulation);

/* ---- Ascend C on the simulator ----
 *
 * The headers in isotile/ascend-c are written over these, and a kernel needs none of them itself.
 * Each core runs the kernel's code on a thread of its own, but only one thread runs at a time.
 * After a finding, no function of a core returns: the code's frames are left without unwinding. */

typedef struct isotile_core isotile_core;

typedef struct isotile_core_info {
    size_t size;
    isotile_core *core;
    const isotile_launch_args *args;
    uint64_t workspace; /* its address in GM */
    uint32_t block, n_blocks;
    uint32_t kind; /* 0 for a cube core, and 1 and 2 for its vector cores */
} isotile_core_info;

enum {
    ISOTILE_CUBE_CORES = 1,
    ISOTILE_VECTOR_CORES = 2
};

typedef struct isotile_source_kernel {
    size_t size;
    const char *name, *target;
    uint64_t cores;         /* with both kinds, a block is a group, and otherwise a core */
    size_t workspace_bytes; /* for each block */
    size_t n_parameters;
    const char *const *parameter_names; /* with * before that of a pointer */
    void (*run)(const isotile_core_info *core);
} isotile_source_kernel;

/* As isotile_kernel_simulate, with as many blocks as the cores or the grid's programs. There is no
 * timing-only mode. */
ISOTILE_API isotile_status isotile_source_simulate(const isotile_source_kernel *kernel,
                                                   const isotile_launch_args *args,
                                                   const isotile_simulate_options *options,
                                                   isotile_simulation **simulation,
                                                   isotile_error *err);

/* A core's pipes, and what else a flag or a barrier can name. */
typedef enum isotile_pipe {
    ISOTILE_PIPE_S = 1,
    ISOTILE_PIPE_V,
    ISOTILE_PIPE_M,
    ISOTILE_PIPE_MTE1,
    ISOTILE_PIPE_MTE2,
    ISOTILE_PIPE_MTE3,
    ISOTILE_PIPE_FIX,
    ISOTILE_PIPE_OF_CUBE,
    ISOTILE_PIPE_OF_VECTOR0 = 10,
    ISOTILE_PIPE_OF_VECTOR1,
    ISOTILE_PIPE_ALL
} isotile_pipe;

typedef enum isotile_call_kind {
    ISOTILE_CALL_WORK,
    ISOTILE_CALL_SET,
    ISOTILE_CALL_WAIT,
    ISOTILE_CALL_BARRIER
} isotile_call_kind;

enum {
    ISOTILE_CALL_NEEDS_950 = 1,
    ISOTILE_CALL_HAS_THREADS = 2,
    ISOTILE_CALL_HOLDS_PIPE = 4 /* on S it reads, and on M its result is large */
};

enum {
    ISOTILE_CALL_MOST_BYTES = 384 /* of a call's data */
};

typedef struct isotile_call {
    size_t size;
    const char *name, *file; /* must last as long as the launch */
    uint32_t line, flags;
    isotile_call_kind kind;
    isotile_pipe pipe, other; /* the one whose queue it joins, and a flag's other end */
    uint32_t id;              /* of a flag */
    double cycles;            /* apart from its start-up and its accesses */
    /* Runs on a copy of the data when the pipe gets to it, and for S before the call returns. */
    void (*work)(isotile_core *core, const void *data);
    const void *data;
    size_t n_bytes;
} isotile_call;

ISOTILE_API void isotile_core_issue(isotile_core *core, const isotile_call *call);

typedef enum isotile_memory {
    ISOTILE_MEMORY_GM = 1,
    ISOTILE_MEMORY_L1,
    ISOTILE_MEMORY_L0A,
    ISOTILE_MEMORY_L0B,
    ISOTILE_MEMORY_L0C,
    ISOTILE_MEMORY_UB,
    ISOTILE_MEMORY_UB_OF_VECTOR0,
    ISOTILE_MEMORY_UB_OF_VECTOR1
} isotile_memory;

typedef enum isotile_access {
    ISOTILE_ACCESS_READ,
    ISOTILE_ACCESS_READ_PADDED, /* not all of it need have been written */
    ISOTILE_ACCESS_LOOK,        /* unchecked, at a register's worth of UB */
    ISOTILE_ACCESS_WRITE,
    ISOTILE_ACCESS_ACCUMULATE, /* an atomic that orders nothing */
    ISOTILE_ACCESS_ATOMIC
} isotile_access;

/* For a call's work: checks an access and its alignment, and gives the bytes. */
ISOTILE_API void *isotile_core_reach(isotile_core *core, isotile_memory memory, uint64_t address,
                                     size_t n_bytes, size_t alignment, isotile_access access);

/* For a call's work: makes it an illegal instruction. */
ISOTILE_API void isotile_core_refuse(isotile_core *core, const char *reason);

/* The tile compiler's numerics. A name is C's for a double, and an unknown one gives NaN. */
typedef enum isotile_narrow_float {
    ISOTILE_FLOAT_F8E4,
    ISOTILE_FLOAT_F8E5,
    ISOTILE_FLOAT_F16,
    ISOTILE_FLOAT_BF16
} isotile_narrow_float;

ISOTILE_API float isotile_float_function(const char *name, float x, float y);
ISOTILE_API uint16_t isotile_float_narrow(isotile_narrow_float type, float x);
ISOTILE_API float isotile_float_widen(isotile_narrow_float type, uint16_t bits);

#ifdef __cplusplus
}
#endif

#endif
