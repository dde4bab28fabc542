"""The drafter's PyTorch module, its training, and the command that runs it all."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import safetensors.torch  # noqa: E402

from isotile import LLM, InvalidArgumentError, ModelFormatError, UnsupportedError  # noqa: E402
from isotile.train_drafter import (  # noqa: E402
    acceptance,
    blocks,
    calibration,
    checkpoint,
    corpus,
    design,
    generation,
    hardware,
    loss,
    prompts,
    topics,
    training,
)
from isotile.train_drafter.command import main  # noqa: E402
from isotile.train_drafter.prompt_file import read_prompts  # noqa: E402
from isotile.train_drafter.recipe import Recipe  # noqa: E402
from isotile.train_drafter.trainer import Trainer  # noqa: E402
from isotile.train_drafter.workspace import open_workspace  # noqa: E402
from tiny_drafter import VARIANTS, load_target, tiny_drafter, write_drafter  # noqa: E402
from tiny_folder import write_folder  # noqa: E402
from tiny_gemma4 import as_published, tiny_gemma4  # noqa: E402
from tiny_models import ODD_SIZES, reciting_model, tiny_model  # noqa: E402

QUICK = "--minutes 0.001 --threads 1 --reply-tokens 12 --mlp-width 32 --draft-vocab 96"


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def make_rollouts(model, work):
    target = load_target(model)
    with LLM(model, threads=1) as llm:
        generation.generate_replies(llm, work, None, 0, 24, seed=0)
    files = generation.reply_files(work)
    corpus.add_taps(target, files, design.tapped_layers(target.n_layers))
    return corpus.read_rollouts(files)


@pytest.fixture(scope="module")
def rollouts(model, tmp_path_factory):
    return make_rollouts(model, tmp_path_factory.mktemp("work"))


def new_trainer(model, rollouts, dtype=torch.float32):
    drafter = design.new_drafter(load_target(model), "tiny", Recipe(mlp_width=64), rollouts)
    return Trainer(drafter, rollouts, dtype, seed=0, n_workers=2)


@pytest.fixture
def train(model, tmp_path, capsys):
    def train(*flags, status=0, model=model):
        arguments = [model, "--out", tmp_path / "out", *QUICK.split(), *flags]
        try:
            found = main(list(map(str, arguments)))
        except SystemExit as stop:
            found = stop.code
        output = capsys.readouterr()
        assert found == status, output.err
        return output.out + output.err

    return train


# The module


@pytest.mark.parametrize("variant", VARIANTS)
def test_many_anchors_equal_single_blocks_of_the_saved_drafter(model, rollouts, tmp_path, variant):
    layout, settings = VARIANTS[variant]
    drafter, rollout = write_drafter(model, tmp_path, layout, **settings), rollouts[1]
    loaded = checkpoint.load(tmp_path, load_target(model).embedding)
    anchors = torch.tensor([7, 0, 3, 4])
    rows = blocks.run_blocks(drafter, rollout, anchors)
    logits = drafter.logits(rows.states, rows.markov_states)
    for i, n in enumerate((rollout.n_prompt + anchors).tolist()):
        anchor, *following = rollout.tokens[n:].tolist()
        block = loaded.draft_block(rollout.taps[:n].float(), anchor, following)
        assert block.tokens == rows.tokens[i].tolist()
        torch.testing.assert_close(block.logits, logits[i], atol=1e-4, rtol=0)
        if drafter.config.has_confidence:
            confidence = drafter.confidence(rows.states, rows.markov_states)[i]
            torch.testing.assert_close(block.confidence, confidence, atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", ["speculators", "sliding", "sliding_two_way"])
def test_backbone_equals_the_qwen3_layers_of_transformers(model, tmp_path, variant):
    drafter = write_drafter(model, tmp_path, **VARIANTS[variant][1])
    settings = json.loads((tmp_path / "config.json").read_text())["transformer_layer_config"]
    qwen = transformers.Qwen3Model(transformers.Qwen3Config(**settings))
    qwen.load_state_dict(drafter.state_dict(), strict=False)
    taps = load_target(model).taps(range(11), drafter.config.taps)
    context = drafter.hidden_norm(drafter.fc(taps))
    x = drafter.embedding[[42] + [drafter.config.mask_token] * 4]
    rope = qwen.rotary_emb(x, torch.arange(16)[None])
    for layer, slides in zip(qwen.layers, drafter.config.sliding, strict=True):
        mask = torch.zeros(16, 16)
        if slides:
            mask[11:, : 11 - 6] = -torch.inf
        if slides and variant == "sliding":
            mask += torch.full((16, 16), -torch.inf).triu(1)
        rows = torch.cat([context, layer.input_layernorm(x)])
        x = x + layer.self_attn(rows[None], rope, mask[None, None])[0][0, 11:]
        x = x + layer.mlp(layer.post_attention_layernorm(x))
    [states] = drafter(taps, torch.tensor([11]), torch.tensor([42]))
    torch.testing.assert_close(states, qwen.norm(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"markov_head_type": "rnn"}, UnsupportedError, "'rnn'"),
        ({"speculators_model_type": "eagle3"}, UnsupportedError, "does not describe a DSpark"),
        ({"markov_rank": 64}, ModelFormatError, "markov_w1"),
        ({"draft_vocab_size": 32}, ModelFormatError, "d2t"),
        ({"aux_hidden_state_layer_ids": None}, ModelFormatError, "layer_ids"),
    ],
)
def test_faulty_checkpoint_is_refused(model, tmp_path, change, error, message):
    write_drafter(model, tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(error, match=message):
        checkpoint.load(tmp_path, load_target(model).embedding)


# Training


def test_labels_of_the_engine_line_up_with_transformers(model, rollouts):
    rollout = rollouts[1]
    rows = blocks.run_blocks(tiny_drafter(model), rollout, torch.tensor([2]))
    target = transformers.AutoModelForCausalLM.from_pretrained(model)
    logprobs = target(rollout.tokens[None]).logits[0, rollout.n_prompt + 2 :][:5].log_softmax(-1)
    expected = logprobs.gather(-1, rows.top_tokens[0])
    torch.testing.assert_close(rows.top_logprobs[0], expected, atol=0.02, rtol=0)


def test_loss_is_the_formula_where_the_likeliest_tokens_are_all(model, rollouts):
    drafter, rollout = tiny_drafter(model), rollouts[1]
    rows = blocks.run_blocks(drafter, rollout, torch.tensor([0, rollout.n_anchors - 2]))
    rows.top_logprobs = rows.top_logprobs.log_softmax(-1)
    q = drafter.logits(rows.states, rows.markov_states).softmax(-1)
    p = torch.zeros_like(q).scatter(-1, rows.top_tokens, rows.top_logprobs.exp())
    c = drafter.confidence(rows.states, rows.markov_states).sigmoid()
    distance = (q - p).abs().sum(-1)
    each = -0.1 * q.gather(-1, rows.tokens[..., None])[..., 0].log() + 0.9 * distance
    each -= (1 - distance / 2) * c.log() + distance / 2 * (1 - c).log()
    total, n_rows = loss.draft_loss(drafter, rows, 0, torch.Generator())
    assert n_rows == 7
    torch.testing.assert_close(total, each[0].sum() + each[1, :2].sum())


@pytest.mark.parametrize("dtype", {torch.float32, hardware.fast_dtype()}, ids=str)
def test_loss_falls_until_a_reciting_model_is_foreseen(tmp_path, dtype):
    model = write_folder(reciting_model(list(b"abcdefg")), tmp_path / "model")
    rollouts = make_rollouts(model, tmp_path)
    trainer = new_trainer(model, rollouts, dtype)
    losses = [trainer.step(i / 60) for i in range(30)]
    assert losses[-1] < losses[0] / 4
    assert acceptance.measure(trainer.drafter(), rollouts, dtype).tokens_per_step > 2.5


def test_restored_trainer_takes_the_same_steps(model, rollouts, tmp_path):
    first, second = new_trainer(model, rollouts), new_trainer(model, rollouts)
    spent = training.train(first, tmp_path, 1e-6)
    assert training.train(second, tmp_path, 1e-6) == spent
    assert [first.step(0.5), first.step(0.9)] == [second.step(0.5), second.step(0.9)]
    torch.testing.assert_close(
        first.drafter().state_dict(), second.drafter().state_dict(), atol=0, rtol=0
    )


def test_held_out_prompts_are_not_trained_on():
    rollouts = [
        corpus.Rollout(torch.tensor([i % 200, i]), 1, 0.7 * (i % 2), None, None, None)
        for i in range(600)
    ]
    trained, held_out = ({int(r.tokens[0]) for r in side} for side in corpus.hold_out(rollouts))
    assert held_out and not trained & held_out


# Acceptance and calibration


def test_coupled_chance_equals_drawing_with_shared_noise():
    p, q = torch.tensor([0.5, 0.3, 0.2]), torch.tensor([0.2, 0.3, 0.5])
    chances = acceptance.coupled_chance(p, q, p, q)
    assert float(chances @ p) == pytest.approx(0.6308, abs=1e-4)
    noise = -(-torch.rand(100_000, 3, generator=torch.manual_seed(0)).log()).log()
    chosen, drafted = (p.log() + noise).argmax(-1), (q.log() + noise).argmax(-1)
    drawn = torch.stack([(drafted[chosen == i] == i).float().mean() for i in range(3)])
    torch.testing.assert_close(chances, drawn, atol=0.01, rtol=0)


def test_steps_start_after_the_accepted_drafts():
    survival = torch.tensor([[1, 1], [1, 1], [1, 1], [0.5, 0], [0, 0], [0, 0]])
    assert acceptance.visits_of(survival).tolist() == [1, 0, 0, 1, 0.5, 1]


def test_calibration_lowers_the_error_on_other_outcomes():
    def outcomes(seed):
        torch.manual_seed(seed)
        z = 2 * torch.randn(8000, 3)
        survival = torch.bernoulli((z / 1.5 - 0.8).sigmoid()).cumprod(-1)
        return acceptance.Outcomes(z, survival, torch.ones_like(z).bool(), torch.ones(len(z)))

    fitted, other = calibration.fit(outcomes(0)), outcomes(1)
    assert fitted["temperature"][0] == pytest.approx(1.5, abs=0.3)
    assert fitted["bias"][0] == pytest.approx(-0.8, abs=0.15)
    before = calibration.expected_error(other, calibration.identity(3))
    assert calibration.expected_error(other, fitted) < before / 4


# Prompts


def test_every_pattern_can_be_filled():
    rng = random.Random(0)
    patterns = topics.CHAT + topics.WRITING + topics.MATHS + topics.CODE + topics.OPENINGS
    for pattern in patterns + [entry for entries in topics.WORDS.values() for entry in entries]:
        assert not set("{}|") & set(prompts.fill(pattern, rng))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "né\n\n[b]\nné".encode()),
        ("p.txt", "né\r\n[b]\r\n".encode("utf-8-sig")),
        ("p.txt", "né\r\n[b]\r\n".encode("utf-16")),
        ("p", b'{"prompt": "n\\u00e9"}\n\n{"id": 1, "turns": ["[b]", "c"]}\n'),
        ("p.jsonl", '"né"\r\n{"instruction": "[b]", "input": ""}'.encode("utf-8-sig")),
        ("p.json", json.dumps([{"question": "né"}, "[b]"], indent=2).encode()),
        (
            "p.jsonl",
            '{"messages": [{"role": "user", "content": [{"type": "text", "text": "né"}]}]}\n'
            '{"conversations": [{"from": "human", "value": "[b]"}, {"from": "gpt", "value": "c"}]}'
            "".encode(),
        ),
    ],
)
def test_prompts_are_read_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_prompts(tmp_path / name) == [prompts.user_turn("né"), prompts.user_turn("[b]")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n\n", "has no prompts"),
        (b"caf\xe9", "not UTF-8 text at byte 3"),
        (b"a\0b\0", "line 1: it has a NUL"),
        (b'{"prompt": "a"}\n{"prompt": "b', "line 2: this is not a line of JSON"),
        (b'{"prompt": "a"}\n\n{"query": "b"}', "line 3: an object needs one of the keys"),
        (b'["a", 2]', "entry 2: a prompt is text"),
        (b'{"messages": [{"role": "user"}]}', "a message needs a role and content"),
        (b'{"prompt": "\\ud800"}', "line 1: .* surrogates"),
    ],
)
def test_faulty_prompts_are_named(tmp_path, content, message):
    (tmp_path / "p").write_bytes(content)
    with pytest.raises(InvalidArgumentError, match=message):
        read_prompts(tmp_path / "p")


# The command


def test_command_saves_a_calibrated_checkpoint(train, model, tmp_path):
    output, out = train(), tmp_path / "out"
    assert "greedy: " in output and "sampled: " in output
    assert sorted(os.listdir(out)) == ["config.json", "model.safetensors"]
    config, target = json.loads((out / "config.json").read_text()), load_target(model)
    ours = config["isotile"]
    assert (ours["format"], ours["target"]) == (1, str(model))
    assert ours["target_norm"] == tiny_model().tensors["model.norm.weight"][:16].tolist()
    for kind in "greedy", "sampled":
        assert [len(ours["calibration"][kind][key]) for key in ("temperature", "bias")] == [5, 5]
    tensors = safetensors.torch.load_file(out / "model.safetensors")
    assert "embed_tokens.weight" not in tensors
    assert tensors["t2d"].nonzero()[:, 0].equal(torch.arange(96) + tensors["d2t"])
    assert checkpoint.load(out, target.embedding).config.taps == (-1, 0)
    assert "holds a finished drafter" in train(status=1)
    train("--restart")


@pytest.mark.parametrize("settings", [{"model_type": "gpt2"}, ODD_SIZES])
def test_other_targets_train_without_a_chat_template(train, tmp_path, settings):
    model = tiny_model(**settings)
    model.template = None
    (tmp_path / "p").write_text("Once\n" + "long " * 300)
    output = train("--prompts", tmp_path / "p", model=write_folder(model, tmp_path / "model"))
    assert "left out for their length: 1 of 2" in output


def test_target_may_be_the_text_part_of_a_larger_model(train, tmp_path):
    model = as_published(tiny_gemma4("E4B"))
    model.config["vision_config"] = None
    train(model=write_folder(model, tmp_path / "model"))
    assert (tmp_path / "out" / "model.safetensors").exists()


def test_target_may_have_experts_of_odd_sizes(train, tmp_path):
    model = tiny_model("qwen3_moe", moe_intermediate_size=37)
    train(model=write_folder(model, tmp_path / "model"))
    assert (tmp_path / "out" / "model.safetensors").exists()


def test_run_resumes_from_every_file_that_it_writes(train, tmp_path, monkeypatch):
    replace, finished = Path.replace, []

    def stop_after(source, destination):
        replace(source, destination)
        if destination.name not in ("run.json", "model.safetensors", "config.json"):
            source.write_bytes(b"what a kill leaves")
            finished.append(destination.name)
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", stop_after)
    monkeypatch.setattr(Path, "unlink", lambda *_, **__: None)
    for _ in range(3):
        assert "the same command resumes" in train("--minutes", 1e-6, status=130)
    assert finished == ["replies-00000.npz", "taps-00000.safetensors", "training.pt"]
    assert "--layers 1, not 2" in train("--layers", 2, status=1)
    assert "resuming" in train("--minutes", 1e-6)
    assert (tmp_path / "out" / "config.json").exists()


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--minutes 0", 2, "above 0"),
        ("--minutes nan", 2, "above 0"),
        ("--markov-rank 48", 2, "a multiple of 32"),
        ("--drafts 0", 2, "from 1"),
        ("--prompts absent.txt", 1, "cannot read the prompts in absent.txt"),
    ],
)
def test_faulty_flag_is_named(train, flags, status, message):
    assert message in train(*flags.split(), status=status)


def test_unusable_model_folder_or_prompts_are_named(train, model, tmp_path):
    (tmp_path / "m.gguf").touch()
    assert "Hugging Face layout" in train(model=tmp_path / "m.gguf", status=1)
    assert "absent" in train(model=tmp_path / "absent", status=1)
    assert "holds another model" in train("--out", model, "--restart", status=1)
    assert "m.gguf" in train("--out", tmp_path / "m.gguf", status=1)
    (tmp_path / "p").write_text("long " * 300)
    assert "no prompt leaves room" in train("--prompts", tmp_path / "p", status=1)
    with open_workspace(tmp_path / "out", {}, restart=False):
        assert "another process" in train(status=1)


def test_missing_packages_are_named():
    command = [sys.executable, "-S", "-m", "isotile.train_drafter", "model"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "torch, transformers; install isotile with its extra 'train'" in done.stderr
