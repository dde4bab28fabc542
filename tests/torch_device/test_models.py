"""Whole models against the CPU: generating, training and compiled."""

import copy

import pytest
import torch
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint

import isotile.torch


def tiny(kind):
    if kind == "gpt2":
        dropouts = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
        config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=4, vocab_size=50, **dropouts)
    else:
        sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 50}
        config = transformers.LlamaConfig(
            num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, **sizes
        )
    return transformers.AutoModelForCausalLM.from_config(config)


@pytest.fixture(autouse=True)
def no_compilations():
    torch.compiler.reset()


@pytest.mark.parametrize("name", ["gpt2", pytest.param("smollm", marks=pytest.mark.long)])
def test_real_model_generates_the_tokens_of_the_cpu(name, request):
    folder = request.getfixturevalue(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = tokenizer(["The capital of France is", "Once"], padding=True, return_tensors="pt")
    expected = model.generate(**prompts, max_new_tokens=12, do_sample=False)
    model.register_forward_pre_hook(lambda *_: torch.npu.fallbacks(reset=True).clear())
    seen = []
    model.register_forward_hook(lambda *_: seen.append(torch.npu.fallbacks()))
    tokens = model.to("npu").generate(**prompts.to("npu"), max_new_tokens=12, do_sample=False)
    assert tokens.tolist() == expected.tolist() and seen == [{}] * 12


def losses(model, loss_of, optimizer, n_steps=50):
    found = []
    for step in range(n_steps):
        optimizer.zero_grad()
        loss = loss_of(model, step)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        found.append(loss.item())
    return found


@pytest.mark.parametrize(
    ("kind", "is_compiled"), [("gpt2", False), ("llama", False), ("llama", True)]
)
def test_transformer_trains_with_the_losses_of_the_cpu(kind, is_compiled):
    model, data = tiny(kind), torch.randint(50, (4, 3, 12))

    def train(model, device):
        def loss_of(model, step):
            return model(
                data[step % 4].to(device), labels=data[step % 4].to(device), use_cache=False
            ).loss

        return losses(model, loss_of, torch.optim.AdamW(model.parameters(), 3e-3))

    there = copy.deepcopy(model).npu()
    found = train(torch.compile(there, backend="isotile") if is_compiled else there, "npu")
    assert found == pytest.approx(train(model, "cpu"), rel=1e-3) and found[-1] < 0.7 * found[0]
    assert torch.npu.fallbacks() == {}


@pytest.mark.parametrize("optimizer", ["SGD", "Adam", "RMSprop", "Adagrad"])
def test_mlp_trains_with_the_losses_of_the_cpu(optimizer):
    model = nn.Sequential(
        nn.Linear(6, 16), nn.GELU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1)
    )
    x, y = torch.randn(32, 6), torch.randn(32, 1)

    def train(model, x, y):
        steps = getattr(torch.optim, optimizer)(model.parameters(), 1e-3)
        return losses(model, lambda model, _: nn.functional.mse_loss(model(x), y), steps)

    found = train(copy.deepcopy(model).npu(), x.npu(), y.npu())
    assert found == pytest.approx(train(model, x, y), rel=1e-3) and torch.npu.fallbacks() == {}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_lowers_products_and_keeps_losses(dtype):
    model, ids = tiny("gpt2").npu(), torch.randint(50, (2, 9)).npu()
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.npu.amp.GradScaler(64.0)
    exact = model(ids, labels=ids).loss.item()
    with torch.autocast("npu", dtype):
        out = model(ids, labels=ids)
        assert out.logits.dtype == dtype and out.logits.softmax(-1).dtype == torch.float32
    assert out.loss.item() == pytest.approx(exact, rel=1e-2)
    scaler.scale(out.loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert model(ids, labels=ids).loss.item() < exact


def launches_of(function):
    before = torch.npu.launch_counts()["launches"]
    function()
    return torch.npu.launch_counts()["launches"] - before


@pytest.mark.parametrize(
    ("kind", "fused"),
    [("gpt2", {"GeluV2", "AddLayerNorm"}), ("llama", {"AddRmsNorm", "RotaryPositionEmbedding"})],
)
@torch.no_grad()
def test_compiled_model_is_fused_and_replayed(kind, fused):
    model, ids = tiny(kind).eval().npu(), torch.randint(50, (2, 9)).npu()
    compiled = torch.compile(model, backend="isotile")
    kept = [compiled(x).logits for x in (ids, ids.flip(1), ids[:, :5], ids[:, :7])]
    for logits, x in zip(kept, (ids, ids.flip(1), ids[:, :5], ids[:, :7]), strict=True):
        torch.testing.assert_close(logits, model(x).logits)
    assert any(fused <= set(program) for program in isotile.torch.programs())
    assert [launches_of(lambda: compiled(ids)) for _ in range(4)][-1] == 1
    n_mallocs = torch.npu.memory_stats()["num_device_alloc"]
    torch.testing.assert_close(compiled(ids).logits, kept[0], rtol=0, atol=0)
    assert torch.npu.memory_stats()["num_device_alloc"] == n_mallocs


def changes_its_inputs(x, y):
    old = x.clone()
    x.copy_(y + 1)
    y[1:].mul_(old[:-1])
    return old, x[1], (y * 2).T[1:], x[:0] + 1


def needs_the_host(x, y):
    scale = torch.tensor(2.0) * y.sum().cpu()
    values, order = (x + y).sort(1)
    return (values * scale).cumprod(0) + order, x.as_strided((2,), (1,), 1) + torch.ones(2).to(
        x.device
    )


def repeats_itself(x, y):
    a, b = x.exp(), x.exp()
    return a.add_(y), b * b.T.T, x.exp() + y.new_tensor([1.0, 2, 3, 4]), (x + y, 3)[0].half()


def weighs_by_its_sum(x, y):
    total = x[0] + y[0]
    return nn.functional.layer_norm(total, [4], total, y[1])


@pytest.mark.parametrize(
    "function", [changes_its_inputs, needs_the_host, repeats_itself, weighs_by_its_sum]
)
def test_compiled_function_matches_eager(function):
    compiled = torch.compile(function, backend="isotile")
    for n_rows in 3, 3, 3, 3, 5, 6:
        x, y = torch.rand(n_rows + 1, 4), torch.rand(n_rows, 4)
        there = x.npu()[1:], y.npu()
        results = compiled(*there)
        torch.testing.assert_close(
            (results, there), (function(x[1:], y), (x[1:], y)), check_device=False
        )


def test_compiled_dropout_draws_anew():
    compiled = torch.compile(lambda x: torch.dropout(x + 1, 0.5, True) * 2, backend="isotile")
    x = torch.ones(200, device="npu")
    assert not torch.equal(compiled(x), compiled(x)) and set(compiled(x).tolist()) == {0, 8}


@pytest.mark.parametrize("kind", [nn.BatchNorm1d, nn.LSTM, nn.GRU, nn.Conv1d])
def test_other_layers_match_the_cpu(kind):
    layer, x = kind(4, 4, 1), torch.randn(5, 4, 4)

    def run(layer, x):
        y = layer(x)
        (y[0] if isinstance(y, tuple) else y).square().sum().backward()
        return y, layer.state_dict(), [parameter.grad for parameter in layer.parameters()]

    found = run(copy.deepcopy(layer).npu(), x.npu())
    torch.testing.assert_close(found, run(layer, x), check_device=False, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_encoder_takes_a_padding_mask():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1).eval()
    x, mask = torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False] * 3])
    found = copy.deepcopy(model).npu()(x.npu(), src_key_padding_mask=mask.npu())
    torch.testing.assert_close(found.cpu()[~mask], model(x, src_key_padding_mask=mask)[~mask])


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpoint_repeats_its_dropout(is_reentrant):
    x = torch.ones(50, device="npu", requires_grad=True)
    y = checkpoint(lambda x: torch.dropout(x, 0.5, True) * x, x, use_reentrant=is_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)
