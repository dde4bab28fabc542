#!/usr/bin/env bash
# Answers one prompt with a small model. QUICK_MODEL and QUICK_PROMPT replace the defaults.
set -euo pipefail

isotile=$1
model=${QUICK_MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
prompt="Why is the sky blue?"

if [ -z "${QUICK_MODEL:-}" ] && ! "$isotile" info "$model" >/dev/null; then
    model=openai-community/gpt2
    prompt="The sky is blue because"
    echo "Using $model instead, which continues a text and cannot chat." >&2
fi

prompt=${QUICK_PROMPT:-$prompt}
printf '\n> %s\n\n' "$prompt" >&2
exec "$isotile" run --temperature 0 --max-tokens 200 -- "$model" "$prompt"
