/* refusals: members of a request that OpenAI, vLLM, llama.cpp, Ollama or TGI act on and
 * we do not. */
#pragma once

#include "base/json.h"
#include "serve/fault.h"

enum refusal {
    REFUSAL_UNKNOWN,  /* it is no such member */
    REFUSAL_HARMLESS, /* its value asks for what we do anyway */
    REFUSAL_REFUSED
};

enum refusal refusal_check(const char *name, const json_t *value, struct fault *fault);
