"""Threads, Ctrl-C, closing, collection, exit and fork. What could crash runs in its own process."""

import copy
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from isotile import LLM, ClosedError, SamplingParams

SHORT = SamplingParams(seed=1, max_tokens=8, logprobs=1)


def test_threads_get_what_each_gets_alone(llm):
    def work(i):
        outputs = llm.generate([f"Prompt {i}", "x" * (i + 1)], SHORT)
        return [output.outputs for output in outputs], list(llm.stream(str(i), SHORT))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(64))) == [work(i) for i in range(64)]


def test_use_after_close_raises(llm):
    begun, waiting = llm.stream("Hi", SHORT), llm.stream("Hi", SHORT)
    next(begun)
    llm.close()
    llm.close()
    for use in [
        lambda: llm.generate([1]),
        lambda: llm.chat([{"role": "user", "content": "Hi"}]),
        lambda: llm.stream("Hi"),
        lambda: llm.tokenize("Hi"),
        lambda: llm.detokenize([1]),
        lambda: llm.fingerprint,
        llm.stats,
        lambda: next(begun),
        lambda: next(waiting),
    ]:
        with pytest.raises(ClosedError, match="closed"):
            use()


def test_outputs_outlive_the_llm_without_keeping_it(model):
    llm = LLM(model)
    [output], engine = llm.generate("Hi", SHORT), weakref.ref(llm._engine)
    del llm
    assert engine() is None
    assert output.fingerprint == LLM(model).fingerprint


def test_fingerprint_is_computed_only_on_demand(model):
    with LLM(model) as llm:
        [output] = llm.generate("Hi", SHORT)
        assert output == output and repr(output)
        del output
    with pytest.raises(ClosedError):
        _ = llm.fingerprint


def test_outputs_and_settings_can_be_pickled_but_no_llm(llm):
    [output] = llm.generate("Hi", SHORT)
    again, params = pickle.loads(pickle.dumps((output, SHORT)))
    assert (again, again.fingerprint, params) == (output, llm.fingerprint, SHORT)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(llm)


@pytest.mark.parametrize("call", ["generate(['Hi'] * 3, ENDLESS)", "stream('Hi', ENDLESS)"])
def test_ctrl_c_cancels_and_leaves_the_llm_usable(script, call):
    script(f"""
        expected = llm.generate("Hi", SHORT)[0].outputs
        wait_for_running(0)
        def press():
            wait_for_running({3 if "generate" in call else 1})
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=press).start()
        try:
            list(llm.{call})
            sys.exit("not interrupted")
        except KeyboardInterrupt:
            wait_for_running(0)
        assert llm.stats()["n_generated_tokens"] < llm.context // 2
        assert llm.generate("Hi", SHORT)[0].outputs == expected
    """)


def test_an_interrupt_at_any_moment_arrives_and_leaves_nothing_running(script):
    script("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for i in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + i))
                llm.generate(["Hi", [1, 2]] * 3, SamplingParams(max_tokens=0))
                llm.generate(["Hi", [1, 2]] * 3, ENDLESS)
            except KeyboardInterrupt:
                pass
        wait_for_running(0)
        llm.close()
        wait_for_engines_to_end()
    """)


def test_close_ends_the_calls_of_other_threads(script):
    printed = script("""
        def work(call):
            try:
                list(call("Hi", ENDLESS))
            except ClosedError:
                os.write(1, b"closed ")
        calls = [llm.generate, llm.stream] * 2
        threads = [threading.Thread(target=work, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        wait_for_running(4)
        llm.close()
        for thread in threads:
            thread.join()
        wait_for_engines_to_end()
    """)
    assert printed == "closed " * 4


def test_close_from_a_signal_handler(script):
    script("""
        signal.signal(signal.SIGALRM, lambda *_: llm.close())
        for i in range(40):
            llm = LLM(MODEL, threads=1, context=4096)
            try:
                signal.setitimer(signal.ITIMER_REAL, 5e-5 * (1 + i))
                while True:
                    llm.generate(["Hi"] * 3, SHORT)
            except ClosedError:
                pass
    """)


def test_collection_in_any_order(script):
    script("""
        stream = llm.stream("Hi", SHORT)
        del llm
        assert len(list(stream)) == 4
        for step in 1, -1:
            llm = LLM(MODEL, threads=1)
            cycle = [llm, llm.generate("Hi", SHORT), llm.stream("Hi", ENDLESS)]
            next(cycle[-1])
            cycle = cycle[::step]
            cycle.append(cycle)
            del llm, cycle
            gc.collect()
        wait_for_engines_to_end()
    """)


def test_exit_with_open_generators_and_busy_threads(script):
    script("""
        stream = llm.stream("Hi", ENDLESS)
        next(stream)
        threading.Thread(target=llm.generate, args=["Hi", ENDLESS], daemon=True).start()
        wait_for_running(2)
    """)


def test_forked_child_is_refused_and_can_make_its_own(script):
    script("""
        expected = llm.generate("Hi", SHORT)[0].outputs
        stream = llm.stream("Hi", ENDLESS)
        next(stream)
        if os.fork() == 0:
            try:
                llm.generate("Hi", SHORT)
                sys.exit("not refused")
            except ClosedError as error:
                assert "fork" in str(error)
            stream.close()
            llm.close()
            assert LLM(MODEL).generate("Hi", SHORT)[0].outputs == expected
            sys.exit()
        assert os.wait()[1] == 0
        next(stream)
        assert llm.generate("Hi", SHORT)[0].outputs == expected
    """)
