#!/usr/bin/env bash
# Answers one prompt with a small model. MODEL and PROMPT in the environment replace the defaults.
set -euo pipefail

isotile=$1
model=${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
prompt="Why is the sky blue? Answer in three sentences."

if [ -z "${MODEL:-}" ] && ! "$isotile" info "$model" >/dev/null; then
    model=openai-community/gpt2
    prompt="The sky is blue because"
    echo "Using $model instead, which continues a text and cannot chat." >&2
fi

prompt=${PROMPT:-$prompt}
printf '\n> %s\n\n' "$prompt" >&2
exec "$isotile" run --temperature 0.2 --seed 1 --max-tokens 160 -- "$model" "$prompt"
