"""A policy-gradient loop in which PyTorch trains and isotile samples.

    python examples/policy_gradient.py HuggingFaceTB/SmolLM2-135M-Instruct

The reward is the share of digits in a reply. Each step samples a group of replies to each prompt,
moves the model towards those that beat their group, and hands the new weights to the engine.
"""

import argparse
import statistics
from dataclasses import replace

import torch
from transformers import AutoModelForCausalLM

from isotile import LLM, CompletionOutput, SamplingParams

PROMPTS = ["My favourite thing is", "The answer is", "Yesterday I counted", "It all began in"]

# A model's own defaults may filter tokens, and the gradient is that of the plain softmax.
PLAIN = SamplingParams(
    temperature=1, top_k=0, top_p=1, min_p=0, repetition_penalty=1, ignore_eos=True
)


def reward(reply: CompletionOutput) -> float:
    return sum(character in "0123456789" for character in reply.text) / max(1, len(reply.text))


def trainer_logprobs(
    model: torch.nn.Module, prompt: list[int], replies: list[list[int]]
) -> torch.Tensor:
    """The logprobs of replies of one length, with their gradient."""
    tokens = torch.tensor([prompt + reply for reply in replies])
    logits: torch.Tensor = model(tokens).logits[:, len(prompt) - 1 : -1]
    return logits.log_softmax(-1).gather(-1, tokens[:, len(prompt) :, None]).squeeze(-1)


def train_step(llm: LLM, model: torch.nn.Module, params: SamplingParams) -> tuple[float, float]:
    """Leaves the gradient in the model. Gives the mean reward, and how far the trainer's logprobs
    are from the sampler's at most."""
    rewards, gap = [], 0.0
    for output in llm.generate(PROMPTS, params, use_tqdm=False):
        prompt, replies = output.prompt_token_ids, [each.token_ids for each in output.outputs]
        sampled = [each.token_logprobs for each in output.outputs]
        if llm.score_tokens(prompt, replies, use_tqdm=False) != sampled:
            raise RuntimeError("scoring differs from sampling")
        group = torch.tensor([reward(each) for each in output.outputs])
        advantages = (group - group.mean()) / (group.std() + 1e-6)
        logprobs = trainer_logprobs(model, prompt, replies)
        torch.autograd.backward(-(advantages[:, None] * logprobs).mean() / len(PROMPTS))
        rewards += group.tolist()
        gap = max(gap, (logprobs - torch.tensor(sampled)).abs().max().item())
    return statistics.fmean(rewards), gap


def main(arguments: list[str] | None = None) -> list[float]:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a Hugging Face name or folder")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--group", type=int, default=8, help="replies to each prompt")
    parser.add_argument("--tokens", type=int, default=12, help="in each reply")
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(arguments)

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    optimizer = torch.optim.Adam(model.parameters(), lr=options.learning_rate)
    rewards = []
    with LLM(options.model, weights="f32", context=256, threads=options.threads) as llm:
        for step in range(options.steps):
            params = replace(PLAIN, n=options.group, seed=step, max_tokens=options.tokens)
            mean_reward, gap = train_step(llm, model, params)
            print(
                f"step {step}  reward {mean_reward:.3f}  gap {gap:.1e}  weights {llm.fingerprint}"
            )
            rewards.append(mean_reward)
            optimizer.step()
            optimizer.zero_grad()
            llm.update_weights(model.named_parameters())
    return rewards


if __name__ == "__main__":
    main()
