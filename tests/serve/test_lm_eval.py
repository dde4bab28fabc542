"""lm-evaluation-harness scores a small task on the real GPT-2, through the API."""

import json
import os
import subprocess
import sys

import pytest

from serving import TEXT, Server

# The first ending is the right one.
QUESTIONS = [
    ("She poured the tea into a", ["cup", "staircase", "Tuesday"]),
    ("Monday, Tuesday, Wednesday,", ["Thursday", "potato", "the old harbour"]),
    ("The dog ran to the door and began to", ["bark", "multiply matrices", "purple"]),
    ("It was raining, so he opened his", ["umbrella", "crème brûlée", "volcano"]),
    ("One, two, three, four,", ["five", "carpet", "\U0001f989"]),
]

COMMON = {"dataset_path": "json", "test_split": "test", "doc_to_text": "start"}
TASKS = {
    "pick": {"output_type": "multiple_choice", "doc_to_choice": "endings", "doc_to_target": 0},
    "write": {
        "output_type": "generate_until",
        "doc_to_target": "{{ ' ' + endings[0] }}",
        "generation_kwargs": {"until": [",", "."], "max_gen_toks": 8, "do_sample": False},
    },
}

EVALUATE = """
import json, sys
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

folder, arguments = sys.argv[1:]
manager = TaskManager(include_path=folder, include_defaults=False)
done = simple_evaluate(
    "local-completions", arguments, ["pick", "write"], batch_size=4, task_manager=manager
)
with open(f"{folder}/results.json", "w") as out:
    json.dump({key: done[key] for key in ["results", "samples"]}, out, default=str)
"""


@pytest.fixture(scope="module")
def evaluation(build, gpt2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm-eval")
    rows = [json.dumps({"start": start, "endings": endings}) for start, endings in QUESTIONS]
    (folder / "rows.jsonl").write_text("\n".join(rows))
    data = {"data_files": {"test": str(folder / "rows.jsonl")}}
    for name, task in TASKS.items():
        metric = {"metric": "acc" if name == "pick" else "exact_match", "aggregation": "mean"}
        metrics = [{**metric, "higher_is_better": True}]
        task = {"task": name, "dataset_kwargs": data, "metric_list": metrics, **COMMON, **task}
        (folder / f"{name}.yaml").write_text(json.dumps(task))
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "cache"), "no_proxy": "127.0.0.1"}
    with Server(build, gpt2, "--weights=f32") as server:
        arguments = (
            f"model={gpt2},base_url={server.url}{TEXT},max_retries=1,tokenizer_backend=remote"
        )
        done = subprocess.run(
            [sys.executable, "-c", EVALUATE, folder, arguments],
            env={**os.environ, **offline},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        assert "ignored=" not in server.log() and "POST /tokenize 200" in server.log()
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def reference(gpt2):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(gpt2).requires_grad_(False)
    return model, AutoTokenizer.from_pretrained(gpt2)


def test_loglikelihoods_are_those_of_transformers(evaluation, reference):
    model, tokenizer = reference
    errors = []
    for sample, (start, endings) in zip(evaluation["samples"]["pick"], QUESTIONS, strict=True):
        for (found, is_greedy), ending in zip(sample["filtered_resps"], endings, strict=True):
            ids = tokenizer(f"{start} {ending}", return_tensors="pt").input_ids
            n_start = len(tokenizer(start).input_ids)
            rows, wanted = model(ids).logits[0, n_start - 1 : -1].log_softmax(-1), ids[0, n_start:]
            errors.append(abs(found - rows[range(len(wanted)), wanted].sum().item()))
            assert is_greedy == rows.argmax(-1).equal(wanted)
    assert max(errors) < 1e-3
    assert evaluation["results"]["pick"]["acc,none"] == 1


def test_generated_texts_are_those_of_transformers(evaluation, reference):
    model, tokenizer = reference
    for sample, (start, _) in zip(evaluation["samples"]["write"], QUESTIONS, strict=True):
        prompt = tokenizer(start, return_tensors="pt")
        ids = model.generate(**prompt, max_new_tokens=8, do_sample=False)[0]
        text = tokenizer.decode(ids[prompt.input_ids.shape[1] :])
        assert sample["filtered_resps"] == [text.split(",")[0].split(".")[0]]
    assert evaluation["results"]["write"]["exact_match,none"] >= 0.4
