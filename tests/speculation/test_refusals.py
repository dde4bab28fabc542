"""A drafter that does not suit its target is refused at load, with the cause."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tiny_folder import write_folder
from tiny_gguf import write_gguf
from tiny_models import tiny_model
from tiny_tokenizer import N_TOKENS


@pytest.fixture
def refusal(isotile, target):
    def refusal(folder, *flags, model=target):
        done = isotile("run", model, "Hi", "-n2", "-t1", "--draft", folder, *flags, status=1)
        assert not done.stdout and done.stderr.count("\n") == 1
        return done.stderr

    return refusal


@pytest.fixture
def copy(drafter, tmp_path):
    return lambda kind: shutil.copytree(drafter(kind), tmp_path / "drafter")


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_tensors(folder, change):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("deepspec", {"vocab_size": 300}, f"vocabulary is {N_TOKENS}, but that of"),
        ("speculators", {"vocab_size": 300}, f"vocabulary is {N_TOKENS}, but that of"),
        ("deepspec", {"hidden_size": 96}, "width is 64, but that of"),
        ("speculators", {"hidden_size": 96}, "width is 64, but that of"),
        ("deepspec", {"num_hidden_layers": 4}, "number of layers is 3, but that of"),
        ("speculators", {"num_hidden_layers": 2}, 'another target: "aux_hidden_state_layer_ids"'),
    ],
)
def test_a_target_of_other_sizes(refusal, drafter, tmp_path, kind, settings, cause):
    other = write_folder(tiny_model(**{"num_hidden_layers": 3, **settings}), tmp_path)
    assert cause in refusal(drafter(kind), model=other)


@pytest.mark.parametrize("write", [write_folder, write_gguf])
def test_a_target_with_other_weights(refusal, drafter, target, tmp_path, write):
    other = tiny_model(num_hidden_layers=3)
    other.tensors["model.norm.weight"] *= 1.02
    message = refusal(drafter("speculators"), model=write(other, tmp_path / "other.gguf"))
    assert f"trained for the target {target}" in message


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("deepspec", {"markov_head_type": "gated"}, 'Markov head "gated" is not supported'),
        ("speculators", {"markov_head_type": "rnn"}, 'Markov head "rnn" is not supported'),
        ("speculators", {"isotile": {"format": 2}}, "format 2, and this isotile reads format 1"),
        ("speculators", {"isotile": {"format": 2}, "block_size": []}, "update isotile"),
        ("speculators", {"speculators_model_type": "eagle3"}, 'kind "eagle3" are not supported'),
        ("deepspec", {"architectures": ["Gemma4DSparkModel"]}, 'kind "Gemma4DSparkModel"'),
        ("speculators", {"speculators_model_type": None}, 'lacks "speculators_model_type"'),
        ("speculators", {"transformer_layer_config": None}, "transformer_layer_config"),
        ("deepspec", {"target_layer_ids": [-2, 1]}, '"target_layer_ids" has -2'),
        ("deepspec", {"target_layer_ids": []}, '"target_layer_ids" must list'),
        ("deepspec", {"target_layer_ids": [0]}, "fc.weight"),
        ("deepspec", {"mask_token_id": N_TOKENS}, "mask_token_id"),
        ("deepspec", {"block_size": 0}, "block_size"),
        ("deepspec", {"num_hidden_layers": 3, "layer_types": None}, "layers.2."),
        ("deepspec", {"markov_rank": 64}, "markov_w1"),
    ],
)
def test_a_config_that_cannot_be_run(refusal, copy, kind, changes, cause):
    folder = copy(kind)
    edit_json(folder / "config.json", lambda config: config.update(changes))
    assert cause in refusal(folder)


@pytest.mark.parametrize("is_missing", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "fc.weight",
        "hidden_norm.weight",
        "norm.weight",
        "layers.1.self_attn.k_norm.weight",
        "layers.0.mlp.down_proj.weight",
        "markov_head.markov_w2.weight",
        "confidence_head.proj.weight",
        "confidence_head.proj.bias",
        "d2t",
    ],
)
def test_a_missing_or_misshapen_tensor(refusal, copy, name, is_missing):
    def change(tensors):
        tensor = tensors.pop(name)
        if not is_missing:
            tensors[name] = np.concatenate([tensor, tensor])

    folder = copy("draft_vocabulary")
    edit_tensors(folder, change)
    assert name in refusal(folder)


@pytest.mark.parametrize(("index", "offset"), [(0, -1), (95, N_TOKENS), (50, 0), (7, 1 << 32)])
def test_a_d2t_that_leaves_the_vocabulary_or_descends(refusal, copy, index, offset):
    folder = copy("draft_vocabulary")
    edit_tensors(folder, lambda tensors: tensors["d2t"].put(index, offset))
    assert f"ascend within the target's vocabulary, and number {index} " in refusal(folder)


@pytest.mark.parametrize("flag", ["--draft-tokens", "--max-draft-tokens"])
@pytest.mark.parametrize("kind", ["deepspec", "silent_anchor"])
def test_more_drafts_than_the_block_has(refusal, isotile, target, drafter, kind, flag):
    block = json.loads((drafter(kind) / "config.json").read_text())["block_size"]
    most = block - (kind == "silent_anchor")
    isotile("run", target, "Hi", "-n20", "-t1", "--draft", drafter(kind), flag, most)
    message = refusal(drafter(kind), flag, most + 1)
    assert f"{flag} is {most + 1}, but this drafter makes at most {most} drafts" in message


def test_a_model_with_another_vocabulary(refusal, copy):
    folder = copy("smaller")
    swapped = {"a": ord("b"), "b": ord("a")}
    edit_json(folder / "tokenizer.json", lambda text: text["model"]["vocab"].update(swapped))
    assert f"they differ at token {ord('a')}" in refusal(folder)
    write_folder(tiny_model(vocab_size=N_TOKENS + 1), folder)
    extra = {"id": N_TOKENS, "content": "<|tool|>", "special": True}
    edit_json(folder / "tokenizer.json", lambda text: text["added_tokens"].append(extra))
    assert f"has a vocabulary of {N_TOKENS + 1} tokens" in refusal(folder)


def test_a_model_whose_vocabulary_is_only_padded_otherwise_is_taken(isotile, target, tmp_path):
    padded = write_folder(tiny_model(vocab_size=N_TOKENS + 58), tmp_path)
    for model, other in [(target, padded), (padded, target)]:
        run = ["run", model, "Hi", "-n60", "--ignore-eos", "--seed=1", "--temperature=1.5", "-t1"]
        drafted = isotile(*run, "--draft", other, "--draft-tokens=3")
        assert drafted.stdout == isotile(*run, "--draft=none").stdout


def test_what_is_no_drafter(refusal, target, copy, tmp_path):
    assert "--draft takes none, ngram or a model" in refusal(tmp_path / "absent")
    assert "--draft takes none, ngram or a model" in refusal("n-gram")
    assert "--draft-tokens needs a drafter" in refusal("none", "--draft-tokens=2")
    folder = copy("deepspec")
    shutil.copy(target / "tokenizer.json", folder)
    assert "give it to --draft" in refusal("none", model=folder)
    (folder / "model.safetensors").unlink()
    assert "safetensors" in refusal(folder)
