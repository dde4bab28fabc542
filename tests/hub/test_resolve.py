"""Names become complete, checked files in a cache that huggingface_hub shares."""

import fcntl
import hashlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

REPO = "acme/tiny"
FOLDER = "models--acme--tiny"
WEIGHTS = random.Random(1).randbytes(600_000)
WEIGHTS_ETAG = hashlib.sha256(WEIGHTS).hexdigest()
TEXT_FILES = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b'{"eos_token_id": [2, 7]}',
    "tokenizer_config.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
    "tokenizer.json": b'{"model": {}}',
}
MODEL = TEXT_FILES | {"model.safetensors": WEIGHTS}
CLUTTER = {
    name: name.encode()
    for name in ["README.md", "vocab.json", "pytorch_model.bin", "onnx/config.json", "a-Q8_0.gguf"]
}


def named(*names):
    return {name: name.encode() for name in names}


def content(folder):
    files = [path for path in Path(folder).rglob("*") if not path.is_dir()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def sharded(*shards):
    index = {"weight_map": {f"t{i}": shard for i, shard in enumerate(shards * 2)}}
    return TEXT_FILES | {"model.safetensors.index.json": json.dumps(index).encode()}


@pytest.fixture
def start(build, hub_env):
    def start(model=REPO, *flags, preexec_fn=None, **env):
        return subprocess.Popen(
            [build / "tests/hub_drive_resolve", model, *flags],
            env={**os.environ, **{name: str(value) for name, value in env.items()}},
            cwd=hub_env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=preexec_fn,
        )

    return start


def finish(process, status):
    output, progress = process.communicate(timeout=60)
    assert process.returncode == status and output.count("\n") == 1, output + progress
    return output.strip()


@pytest.fixture
def resolve(start):
    return lambda *args, **env: Path(finish(start(*args, **env), 0))


@pytest.fixture
def refuse(start):
    return lambda *args, **env: finish(start(*args, **env), 3)


@pytest.fixture
def commit(hub):
    return hub.publish(REPO, MODEL | CLUTTER)


# ---- Which files ----


@pytest.mark.parametrize("has_api", [True, False])
@pytest.mark.parametrize("redirects", [True, False])
def test_needed_files_arrive_once(hub, commit, cache, resolve, has_api, redirects):
    hub.has_api, hub.redirects = has_api, redirects
    path = resolve()
    assert path == cache / FOLDER / "snapshots" / commit
    assert content(path) == MODEL
    assert os.readlink(path / "model.safetensors") == f"../../blobs/{WEIGHTS_ETAG}"
    assert (cache / FOLDER / "refs/main").read_text() == commit
    hub.requests.clear()
    assert resolve() == path
    assert hub.requests == []


def test_git_hash_is_right_at_every_length_around_a_block(hub, resolve):
    shards = {f"{size}.part": b"x" * size for size in range(130)}
    hub.publish(REPO, sharded(*shards) | shards)
    assert content(resolve()) == sharded(*shards) | shards


@pytest.mark.parametrize("has_api", [True, False])
def test_shards_come_from_the_index(hub, resolve, has_api):
    hub.has_api = has_api
    shards = named("one.safetensors", "more parts/two #2.safetensors")
    hub.publish(REPO, sharded(*shards) | shards | named("consolidated.safetensors"))
    assert content(resolve()) == sharded(*shards) | shards


def test_older_tokenizer_files_stand_in_for_tokenizer_json(hub, resolve):
    files = named("config.json", "vocab.json", "merges.txt", "tokenizer.model", "model.safetensors")
    hub.publish(REPO, files)
    assert content(resolve()) == files


def test_weights_added_later_come_from_the_same_commit(hub, commit, resolve):
    assert content(resolve(REPO, "skip-weights")) == TEXT_FILES
    hub.publish(REPO, MODEL | named("model.safetensors"))
    assert content(resolve()) == MODEL


def test_a_commit_that_left_the_hub_gives_way_to_the_newest(hub, commit, resolve):
    resolve(REPO, "skip-weights")
    newer = hub.publish(REPO, MODEL)
    del hub.commits[commit]
    assert resolve().name == newer


def test_revisions_are_branches_paths_or_commits(hub, commit, resolve):
    proposed = hub.publish(REPO, MODEL, "refs/pr/1")
    for offline in "0", "1":
        assert resolve(f"{REPO}@refs/pr/1", HF_HUB_OFFLINE=offline).name == proposed
        assert resolve(f"{REPO}@{commit}", HF_HUB_OFFLINE=offline).name == commit


GGUF_FILES = named(
    "m-UD-Q4_K_M.gguf",
    "m-Q4_K_M.gguf",
    "m-UD-Q4_K_XL.gguf",
    "m.q8_0.gguf",
    "m-BF16.gguf",
    "mmproj-F16.gguf",
    "Q6_K/m-Q6_K-00002-of-00002.gguf",
    "Q6_K/m-Q6_K-00001-of-00002.gguf",
    "config.json",
)


@pytest.mark.parametrize(
    ("tag", "files"),
    [
        ("", ["m-Q4_K_M.gguf"]),
        (":q4_k_m", ["m-Q4_K_M.gguf"]),
        (":UD-Q4_K_M", ["m-UD-Q4_K_M.gguf"]),
        (":Q4_K_XL@main", ["m-UD-Q4_K_XL.gguf"]),
        ("@main:Q8_0", ["m.q8_0.gguf"]),
        (":m-BF16.gguf", ["m-BF16.gguf"]),
        (":Q6_K", ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]),
    ],
)
def test_a_tag_picks_a_gguf_file(hub, cache, resolve, tag, files):
    snapshot = cache / FOLDER / "snapshots" / hub.publish(REPO, GGUF_FILES)
    assert resolve(REPO + tag) == snapshot / files[0]
    assert content(snapshot) == named(*files)
    assert resolve(REPO + tag, HF_HUB_OFFLINE=1) == snapshot / files[0]


def test_the_first_part_of_a_split_is_enough_for_the_tokenizer(hub, resolve):
    hub.publish(REPO, GGUF_FILES)
    assert len(content(resolve(f"{REPO}:Q6_K", "skip-weights").parent)) == 1
    assert len(content(resolve(f"{REPO}:Q6_K").parent)) == 2


def test_the_default_gguf_file_does_not_depend_on_the_cache(hub, resolve):
    hub.publish(REPO, GGUF_FILES)
    resolve(f"{REPO}:Q8_0")
    assert resolve().name == "m-Q4_K_M.gguf"


def test_a_lone_gguf_file_needs_no_tag(hub, resolve):
    hub.publish(REPO, named("mine.gguf", "mmproj-F16.gguf"))
    assert resolve().name == "mine.gguf"


def test_an_existing_path_wins_over_a_name(hub, commit, hub_env, resolve):
    (hub_env / REPO).mkdir(parents=True)
    assert resolve() == Path(REPO)
    assert hub.requests == []


# ---- Refusals ----


@pytest.mark.parametrize(
    ("model", "files", "words"),
    [
        ("acme/tyni", MODEL, "check the spelling"),
        (f"{REPO}@v9", MODEL, 'no revision "v9"'),
        (f"{REPO}:Q8_0", MODEL, "no GGUF files"),
        (f"{REPO}:F16", GGUF_FILES, "Q4_K_XL, q8_0, BF16, Q6_K"),
        (f"{REPO}:Q4_K", GGUF_FILES, "has no Q4_K file"),
        (REPO, named("m-IQ1_S.gguf", "m-Q2_K.gguf"), "a colon: IQ1_S, Q2_K"),
        (REPO, named("m-1b-Q8_0.gguf", "m-3b-Q8_0.gguf"), "give the whole file name"),
        (REPO, named("m-Q8_0-00001-of-00002.gguf"), "lacks the file m-Q8_0-00002-of-00002.gguf"),
        (REPO, TEXT_FILES | named("pytorch_model.bin"), "PyTorch pickle"),
        (REPO, TEXT_FILES, "neither model.safetensors"),
        (REPO, named("config.json", "model.safetensors"), "no tokenizer.json"),
    ],
)
def test_a_model_that_cannot_be_had_leaves_nothing(hub, cache, refuse, model, files, words):
    hub.publish(REPO, files)
    assert words in refuse(model)
    assert not cache.exists()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("", "no file or folder"),
        ("gpt2", "owner/name"),
        ("./missing", "no file or folder"),
        ("/no/such", "no file or folder"),
        ("a/b/c", "no file or folder"),
        ("models/typo.gguf", "no file or folder"),
        ("acme/..", "no file or folder"),
        ("https://huggingface.co/acme/tiny", "is a URL"),
        (f"{REPO}@", "not of the form"),
        (f"{REPO}@../../x", "not of the form"),
        (f"{REPO}:a:b", "not of the form"),
    ],
)
def test_what_is_no_name_never_reaches_the_hub(hub, refuse, model, words):
    assert words in refuse(model)
    assert hub.requests == []


def test_a_missing_shard_shows_before_any_is_downloaded(hub, refuse):
    hub.publish(REPO, sharded("one.safetensors", "two.safetensors") | named("one.safetensors"))
    assert "lacks the file two.safetensors" in refuse()
    assert "one.safetensors" not in [request.file for request in hub.downloads()]


def test_a_shard_cannot_lie_outside_the_snapshot(hub, refuse):
    hub.publish(REPO, sharded("../../outside.safetensors"))
    assert "inside its folder" in refuse()


def test_an_etag_cannot_be_a_path(hub, commit, cache, refuse):
    hub.headers["config.json"]["X-Linked-Etag"] = '"../outside"'
    assert "no valid ETag" in refuse()
    assert not cache.exists()


@pytest.mark.parametrize(
    ("outage", "words"),
    [
        ((200, {}, b"<html>Please sign in</html>"), "does not answer like a model hub"),
        ((302, {"Location": "/again"}), "redirects"),
        ((429, {"X-Error-Message": "Slow down"}), "Slow down; try again later"),
    ],
)
def test_a_server_that_is_no_working_hub_is_named(hub, refuse, outage, words):
    hub.outage = outage
    assert words in refuse()


# ---- Tokens ----


@pytest.mark.parametrize(("kind", "words"), [("gated", "accept its terms"), ("private", "private")])
def test_a_closed_model_needs_the_right_token(hub, commit, cache, resolve, refuse, kind, words):
    getattr(hub, kind).add(REPO)
    message = refuse()
    assert words in message and "set HF_TOKEN" in message
    message = refuse(HF_TOKEN="hf_wrong")
    assert "your token" in message and "hf_wrong" not in message
    assert not cache.exists()
    assert content(resolve(HF_TOKEN=hub.token)) == MODEL


def test_the_token_goes_only_to_the_endpoint(hub, commit, resolve):
    resolve(HF_TOKEN=hub.token)
    seen = {(request.is_storage, request.headers["Authorization"]) for request in hub.requests}
    assert seen == {(False, f"Bearer {hub.token}"), (True, None)}


@pytest.mark.parametrize(
    ("env", "file"),
    [
        ({}, ".cache/huggingface/token"),
        ({"HF_HOME": "~/home"}, "home/token"),
        ({"HF_TOKEN_PATH": "~/secret", "HF_TOKEN": ""}, "secret"),
    ],
)
def test_the_token_may_be_in_a_file(hub, commit, hub_env, resolve, env, file):
    hub.private.add(REPO)
    (hub_env / file).parent.mkdir(parents=True, exist_ok=True)
    (hub_env / file).write_text(hub.token + "\r\n")
    assert content(resolve(**env)) == MODEL


def test_a_token_as_windows_saves_it_works_or_is_blamed(hub, commit, hub_env, resolve, refuse):
    hub.private.add(REPO)
    (hub_env / "secret").write_text(hub.token, "utf-16")
    assert "secret is UTF-16" in refuse(HF_TOKEN_PATH="~/secret")
    assert content(resolve(HF_TOKEN=f"\ufeff{hub.token}\r")) == MODEL


# ---- The cache's place, and working without a hub ----


def test_each_variable_for_the_cache_overrides_the_ones_before(hub, commit, hub_env, resolve):
    env = {"HF_ENDPOINT": hub.url + "/", "HF_HUB_ETAG_TIMEOUT": "9" * 30}
    for name, below in [
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HF_HOME", "hub"),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HUB_CACHE", ""),
    ]:
        env[name] = hub_env / name
        assert resolve(**env) == hub_env / name / below / FOLDER / "snapshots" / commit


def test_offline_makes_no_request(hub, commit, cache, refuse):
    assert "HF_HUB_OFFLINE" in refuse(HF_HUB_OFFLINE="Yes")
    assert "HF_HUB_OFFLINE" in refuse(REPO, "refresh", HF_HUB_OFFLINE="on")
    assert hub.requests == [] and not cache.exists()


def test_without_a_hub_only_the_cached_model_resolves(hub, commit, resolve, refuse):
    path = resolve()
    hub.stop()
    assert resolve() == path
    assert "cannot reach 127.0.0.1" in refuse(REPO, "refresh")
    assert "nor in the cache" in refuse("acme/other")


def test_a_cache_that_cannot_be_made_names_the_variable(commit, hub_env, refuse):
    (hub_env / "file").touch()
    assert "HF_HOME" in refuse(HF_HOME=hub_env / "file")


def test_refresh_downloads_only_what_changed(hub, commit, resolve):
    resolve()
    changed = MODEL | named("config.json")
    hub.publish(REPO, changed)
    hub.requests.clear()
    assert content(resolve(REPO, "refresh")) == changed == content(resolve())
    assert [request.file for request in hub.downloads()] == ["config.json"]


def test_a_failed_refresh_keeps_the_old_model(hub, commit, resolve, refuse):
    resolve()
    hub.publish(REPO, MODEL | named("model.safetensors"))
    hub.faults["model.safetensors"] = ["corrupt"]
    refuse(REPO, "refresh")
    assert content(resolve(HF_HUB_OFFLINE=1)) == MODEL


def test_refresh_repairs_damaged_files(commit, resolve):
    path = resolve()
    (path / "model.safetensors").write_bytes(bytes(len(WEIGHTS)))
    (path / "config.json").write_bytes(b"{")
    assert content(resolve(REPO, "refresh")) == MODEL


def test_a_deleted_blob_is_fetched_again(commit, resolve, refuse):
    (resolve() / "generation_config.json").resolve().unlink()
    assert "generation_config.json is missing" in refuse(HF_HUB_OFFLINE=1)
    assert content(resolve()) == MODEL


# ---- Broken transfers ----


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut", "cut"], [0, 300_000, 450_000]),
        (["unannounced-cut"], [0, 300_000]),
        (["cut", "no-range"], [0, 300_000]),
        (["cut", 416], [0, 300_000, 0]),
        ([503], [0, 0]),
        (["stall"], [0, 300_000]),
    ],
)
def test_a_broken_transfer_goes_on(hub, commit, resolve, faults, starts):
    hub.faults["model.safetensors"] = faults
    assert content(resolve(HF_HUB_DOWNLOAD_TIMEOUT=1 if "stall" in faults else 60)) == MODEL
    ranges = [r.headers["Range"] for r in hub.downloads() if r.file == "model.safetensors"]
    assert ranges == [f"bytes={start}-" if start else None for start in starts]


@pytest.mark.parametrize("file", MODEL)
@pytest.mark.parametrize("model", [REPO, "commit"])
def test_a_killed_download_never_looks_complete(hub, commit, start, resolve, refuse, file, model):
    model = f"{REPO}@{commit}" if model == "commit" else model
    hub.faults[file] = ["stall"]
    process = start(model)
    assert hub.stalled.wait(30)
    process.kill()
    process.communicate()
    assert "the cache" in refuse(model, HF_HUB_OFFLINE=1)
    assert content(resolve(model)) == MODEL


def test_a_cancelled_download_is_resumed(hub, commit, cache, resolve, refuse):
    hub.faults["model.safetensors"] = ["stall"]
    assert "cancelled" in refuse(REPO, "cancel-after=300000")
    assert content(resolve()) == MODEL
    assert hub.downloads()[-1].headers["Range"] == "bytes=300000-"
    assert not list(cache.rglob("*.incomplete"))


@pytest.mark.parametrize("kept", [b"wrong", WEIGHTS, WEIGHTS + b"more"], ids=len)
def test_what_was_left_aside_is_not_trusted(commit, cache, resolve, kept):
    (cache / FOLDER / "blobs").mkdir(parents=True)
    (cache / FOLDER / "blobs" / f"{WEIGHTS_ETAG}.incomplete").write_bytes(kept)
    assert content(resolve()) == MODEL


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
@pytest.mark.parametrize(("fault", "words"), [("corrupt", "checksum"), ("longer", "longer")])
def test_a_damaged_file_is_discarded(hub, commit, cache, refuse, file, fault, words):
    hub.faults[file] = [fault]
    message = refuse()
    assert file in message and words in message
    assert set(content(cache / FOLDER / "blobs").values()) <= set(TEXT_FILES.values())
    assert (cache / FOLDER).exists() == (file != "config.json")


def test_a_mirror_may_give_no_size_or_no_hash(hub, commit, resolve):
    hub.redirects = False
    hub.headers["config.json"]["Content-Length"] = None
    hub.headers["tokenizer.json"]["ETag"] = 'W/"5f3a-d"'
    assert content(resolve()) == MODEL


def test_a_model_larger_than_the_disk_is_refused_at_once(hub, commit, cache, refuse):
    hub.headers["model.safetensors"]["X-Linked-Size"] = 5 * 10**18
    message = refuse()
    assert "5.0 EB" in message and "HF_HOME" in message
    assert hub.downloads() == [] and not cache.exists()


def test_a_write_that_fails_leaves_no_part_behind(commit, cache, refuse):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "cannot write" in refuse(preexec_fn=limit_file_size)
    assert not list(cache.rglob(f"blobs/{WEIGHTS_ETAG}*"))


# ---- Sharing ----


def test_processes_at_once_download_each_file_once(hub, commit, start):
    processes = [start() for _ in range(4)]
    assert [content(finish(process, 0)) for process in processes] == [MODEL] * 4
    assert sorted(request.file for request in hub.downloads()) == sorted(MODEL)


def test_a_blob_that_another_program_has_locked_is_waited_for(hub, commit, cache, start):
    (cache / ".locks" / FOLDER).mkdir(parents=True)
    with open(cache / ".locks" / FOLDER / f"{WEIGHTS_ETAG}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = start()
        assert f"model.safetensors 0/{len(WEIGHTS)}\n" in iter(process.stderr.readline, "")
        (cache / FOLDER / "blobs" / WEIGHTS_ETAG).write_bytes(WEIGHTS)
    assert content(finish(process, 0)) == MODEL
    assert "model.safetensors" not in [request.file for request in hub.downloads()]


@pytest.fixture
def python_hub(hub, cache):
    from huggingface_hub import HfApi

    return HfApi(endpoint=hub.url, token=False)


def test_huggingface_hub_uses_our_downloads(hub, commit, cache, resolve, python_hub):
    from huggingface_hub import scan_cache_dir

    path = resolve()
    hub.requests.clear()
    for offline in True, False:
        found = python_hub.snapshot_download(
            REPO, cache_dir=cache, allow_patterns=list(MODEL), local_files_only=offline
        )
        assert Path(found) == path
    assert hub.downloads() == []
    scan = scan_cache_dir(cache)
    assert scan.warnings == [] and [repo.nb_files for repo in scan.repos] == [len(MODEL)]


def test_we_use_a_snapshot_of_huggingface_hub(hub, commit, cache, resolve, python_hub):
    path = Path(python_hub.snapshot_download(REPO, cache_dir=cache))
    has_listing = (cache / FOLDER / "trees").exists()  # older versions keep none
    hub.requests.clear()
    assert resolve() == path
    assert len(hub.requests) == (0 if has_listing else 1)

    for listing in "trees", ".isotile":
        shutil.rmtree(cache / FOLDER / listing, ignore_errors=True)
    assert resolve(HF_HUB_OFFLINE=1) == path
    hub.stop()
    assert resolve() == path


def test_we_complete_what_huggingface_hub_began(hub, commit, cache, resolve, python_hub):
    for file in MODEL.keys() - {"generation_config.json"}:
        python_hub.hf_hub_download(REPO, file, cache_dir=cache)
    hub.requests.clear()
    assert content(resolve()) == MODEL
    assert [request.file for request in hub.downloads()] == ["generation_config.json"]


def test_we_use_a_gguf_file_of_huggingface_hub(hub, cache, resolve, python_hub):
    hub.publish(REPO, GGUF_FILES)
    path = Path(python_hub.hf_hub_download(REPO, "m.q8_0.gguf", cache_dir=cache))
    hub.requests.clear()
    assert resolve(f"{REPO}:Q8_0") == path
    assert hub.requests == []
