"""Answers several questions together, then streams one answer again from its seed alone.

Usage: python replay.py [MODEL]
"""

import sys

from isotile import LLM, SamplingParams

model = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
questions = ["Why is the sky blue?", "Name three rivers.", "What is a prime number?"]
chats = [[{"role": "user", "content": question}] for question in questions]

with LLM(model) as llm:
    outputs = llm.chat(chats, SamplingParams(temperature=0.7, max_tokens=48))
    for question, output in zip(questions, outputs, strict=True):
        print(f"{question} (seed {output.seed})\n{output.outputs[0].text}\n")

    print("The first again, alone:")
    again = SamplingParams(temperature=0.7, max_tokens=48, seed=outputs[0].seed)
    for delta in llm.stream(chats[0], again):
        print(delta.text, end="", flush=True)
    print()
