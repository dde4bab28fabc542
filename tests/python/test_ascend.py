"""An engine on the emulated Ascend device, in a process that goes on after its errors."""

import math

import pytest

from environments import use_emulator
from tiny_embedders import bare, write_embedder
from tiny_folder import write_folder
from tiny_models import tiny_model


@pytest.fixture(autouse=True)
def emulator(build, monkeypatch):
    use_emulator(monkeypatch, build, sum_order="shape")


def test_more_streams_than_a_tile_give_what_each_gives_alone(script):
    script("""
        prompts = ["The harbour was " * n for n in range(1, 20)]
        settings = [
            SamplingParams(seed=i, max_tokens=4 + i, top_k=i % 3 * 9, logprobs=i % 4)
            for i in range(len(prompts))
        ]
        def replies(**options):
            with LLM(MODEL, device="ascend", context=512, **options) as npu:
                return [result.outputs for result in npu.generate(prompts, settings)]
        assert replies() == replies(max_streams=1, no_prefix_cache=True)
    """)


def test_biases_ranks_and_alternatives_are_the_cpu_sampler_s(script):
    script("""
        settings = SamplingParams(
            seed=5, max_tokens=20, min_tokens=10, logprobs=3, prompt_logprobs=2, temperature=2,
            logit_bias={65: 4.5, 66: -100}, frequency_penalty=0.4,
        )
        def entries():
            with LLM(MODEL, device="ascend", context=512) as npu:
                [result] = npu.generate("The harbour", settings)
            steps = result.prompt_logprobs[1:] + result.outputs[0].logprobs
            return [(t, each.rank, each.logprob) for step in steps for t, each in step.items()]
        found = entries()
        os.environ["ISOTILE_ASCEND_WITHOUT"] = "aclnnTopk"
        for ours, theirs in zip(found, entries(), strict=True):
            assert ours[:2] == theirs[:2] and abs(ours[2] - theirs[2]) < 1e-5
        assert max(rank for _, rank, _ in found) > 3
    """)


def test_a_full_device_is_survived_and_all_memory_comes_back(monkeypatch, script):
    monkeypatch.setenv("ISOTILE_NPU_MEMORY", "256M")
    script("""
        def fill():
            engines = []
            try:
                while len(engines) < 20:
                    engine = LLM(MODEL, device="ascend", context=512, kv_memory=48 << 20)
                    engines.append((engine, engine.generate("Hi", SHORT)[0].outputs))
            except OutOfMemoryError:
                for engine, reply in engines:
                    assert engine.generate("Hi", SHORT)[0].outputs == reply
                    engine.close()
                return len(engines)
        assert 0 < fill() == fill()
    """)


def test_the_applications_context_stays_current(script, build):
    script(f"""
        import ctypes
        acl = ctypes.CDLL({str(build / "emulator/lib64/libascendcl.so")!r})
        def current():
            context = ctypes.c_void_p()
            assert acl.aclrtGetCurrentContext(ctypes.byref(context)) == 0
            return context.value
        assert acl.aclInit(None) == acl.aclrtSetDevice(0) == 0
        own = current()
        with LLM(MODEL, device="ascend", context=512) as npu:
            assert current() == own
            npu.generate("Hi", SHORT)
            npu.update_weights(MODEL)
            assert current() == own
        assert current() == own
    """)


def test_a_nan_fails_only_its_own_request(script, tmp_path):
    model = tiny_model()
    model.tensors["model.embed_tokens.weight"][ord("!")] = math.nan
    script(f"""
        npu = LLM({str(write_folder(model, tmp_path / "model"))!r}, device="ascend", context=64)
        expected = npu.generate("Hi", SHORT)[0].outputs
        try:
            npu.generate("A long row of them: !!!!!!!!!!!!!!!!!!!!", SHORT)
            sys.exit("it went unnoticed")
        except NumericError:
            assert npu.generate("Hi", SHORT)[0].outputs == expected
        npu.close()
    """)


def test_embeddings_are_near_the_cpu_s(script, tmp_path):
    script(f"""
        for folder in [MODEL, {str(write_embedder(bare(tiny_model()), tmp_path))!r}]:
            def embed(device):
                with LLM(folder, device=device, context=128, weights="f32") as own:
                    [done] = own.embed("A river" * 12, pooling_params=PoolingParams(pooling="mean"))
                return done.outputs.embedding
            assert max(abs(a - b) for a, b in zip(embed("cpu"), embed("ascend"))) < 2e-3
    """)


def test_new_weights_equal_a_fresh_engine_s(script, tmp_path):
    new = tiny_model(max_position_embeddings=1 << 18)
    new.tensors = {name: values * 1.25 for name, values in new.tensors.items()}
    script(f"""
        NEW = {str(write_folder(new, tmp_path))!r}
        def state(npu):
            return npu.fingerprint, npu.generate("The harbour " * 4, SHORT)[0].outputs
        with LLM(MODEL, device="ascend", context=512) as npu:
            before = state(npu)
            npu.update_weights(NEW)
            after = state(npu)
        with LLM(NEW, device="ascend", context=512) as npu:
            assert after == state(npu) and after[1] != before[1]
    """)
