"""Each failure ends in a message or a bounded retry, and leaves all of a publication or none."""

import pytest
from huggingface_hub import constants

from support.hub_uploads import READ_TOKEN, contents
from tokenloom.hub import connection

ALWAYS = 1000


def test_without_a_login_nothing_is_asked(hub, publish, refusal, small, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in refusal(small)
    assert hub.requests == []
    assert "Without a login" in repr(publish(small, dry_run=True))
    hub.trouble("/validate-yaml", 401)  # a private Hub judges no stranger's card
    assert "Without a login" in repr(publish(small, dry_run=True, license="mit"))
    assert hub.troubles == []


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("token", "mention"), [("hf_expiredToken", "hf auth login"), (READ_TOKEN, "no permission")]
)
def test_a_token_that_may_not_write(hub, refusal, small, monkeypatch, token, mention, exists):
    before = hub.create("user/tok").at() if exists else None
    monkeypatch.setenv("HF_TOKEN", token)
    message = refusal(small, revision="dev")
    assert mention in message
    assert token not in message
    assert [repo.branches for repo in hub.models.values()] == [{"main": before}] * exists


def test_a_strangers_repository_takes_only_a_pull_request(hub, publish, refusal, small):
    repo = hub.create("acme/tok", private=False)
    assert "create_pr=true" in refusal(small, "acme/tok")
    publish(small, "acme/tok", create_pr=True)
    assert len(repo.pulls) == 1


@pytest.mark.parametrize(
    "keys",
    [
        *({"repo": name} for name in ("tok", "a/b/c", "user/a b", "user/a--b", "user/tök")),
        *({"repo": name} for name in ("user/" + "a" * 97, "user/a.git", "https://a.example/b/c")),
        *({"revision": "a b"}, {"tag": "v1..2"}, {"license": "Apache 2"}, {"languages": "english"}),
    ],
    ids=lambda keys: str(keys)[:30],
)
def test_a_bad_name_stops_before_any_request(hub, refusal, small, keys):
    assert refusal(small, **keys).startswith(*keys)
    assert hub.requests == []


@pytest.mark.parametrize("dry_run", [False, True])
def test_what_the_hub_would_refuse_is_refused_before_anything_is_sent(
    hub, refusal, small, copy, monkeypatch, dry_run
):
    assert '"license" must be one of' in refusal(small, license="nonsense", dry_run=dry_run)
    (folder := copy(small)).joinpath("README.md").write_text("---\nlanguage: English\n---\nMine")
    assert '"language" must be one of' in refusal(folder, dry_run=dry_run)
    assert "no member of other" in refusal(small, "other/tok", dry_run=dry_run)
    monkeypatch.setenv("HF_TOKEN", READ_TOKEN)
    assert "may only read" in refusal(small, dry_run=dry_run)
    assert {request.path for request in hub.writes()} == {"/api/validate-yaml"}


STEPS = ["/revision/", "/tree/", "/create", "/branch/", "/preupload/", "/batch", "PUT /storage"]
STEPS += ["POST /storage", "/validate-yaml", "/commit/", "/resolve/", "/tag/"]


@pytest.mark.parametrize("how", [503, "lose"])
@pytest.mark.parametrize("step", STEPS)
def test_one_fault_at_any_step_is_overcome(hub, publish, small, model_of, step, how, capfd):
    folder = model_of(small)
    hub.trouble(step, how if step not in ("/resolve/", "PUT /storage") or how == 503 else "drop")
    result = publish(folder, revision="dev", tag="v1")
    repo = hub.models["user/tok"]
    assert hub.troubles == []
    assert len(repo.commits) == 2
    assert result.commit == repo.at("dev").id == repo.at("v1").id
    assert contents(folder).items() <= repo.at("dev").files.items()
    assert result.changes["model.safetensors"] == "add"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("how", ["lose", "drop", 502])
def test_a_dropped_connection_never_makes_two_pull_requests(hub, publish, small, how):
    repo = hub.create("user/tok")
    hub.trouble("/commit/", how)
    assert publish(small, create_pr=True).url.endswith("/discussions/1")
    assert len(repo.pulls) == 1


@pytest.mark.parametrize(
    ("step", "how", "mention"),
    [
        ("/commit/", 500, "server failed (500)"),
        ("/commit/", 429, "rate limit"),
        ("/commit/", "drop", "connection failed"),
        ("PUT /storage", 500, "server failed (500)"),
    ],
)
def test_a_lasting_fault_takes_back_what_was_made(
    hub, refusal, small, model_of, pauses, step, how, mention
):
    folder = model_of(small)
    hub.trouble(step, how, ALWAYS)
    message = refusal(folder)
    assert mention in message
    assert "secret" not in message
    assert hub.models == {}
    assert sum(pauses) < 120

    repo = hub.create("user/tok")
    before = dict(repo.branches)
    refusal(folder, revision="dev")
    assert hub.models["user/tok"].branches == before


def test_an_interrupt_takes_back_the_new_repository(hub, publish, small, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("huggingface_hub.HfApi.create_commit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        publish(small)
    assert hub.models == {}


def test_a_repository_that_somebody_else_made_meanwhile_is_not_deleted(hub, refusal, small):
    hub.trouble("/create", 500)
    hub.trouble("/create", lambda: hub.create("user/tok", {"notes.txt": b"mine"}))
    hub.trouble("/commit/", 500, ALWAYS)
    refusal(small)
    assert hub.models["user/tok"].at().files["notes.txt"] == b"mine"


def test_the_user_hears_of_a_repository_that_could_not_be_deleted(hub, refusal, small):
    hub.trouble("/commit/|/delete", 500, ALWAYS)
    assert "The new repository may remain" in refusal(small)


@pytest.mark.parametrize("step", ["/commit/", "/preupload/", "/validate-yaml"])
def test_a_rate_limit_is_waited_out_unless_it_is_long(hub, publish, refusal, small, pauses, step):
    hub.trouble(step, 429, headers={"Retry-After": "3600"})
    assert "3,600 s" in refusal(small)
    assert (hub.models, sum(pauses)) == ({}, 0)
    hub.trouble(step, 429, headers={"Retry-After": "40"})
    publish(small)
    assert 40 <= sum(pauses) <= 42


def test_waits_for_rate_limits_are_bounded_in_all(hub, refusal, small, pauses):
    hub.trouble("/preupload/", 429, ALWAYS, {"RateLimit": '"api";r=0;t=100'})
    assert "rate limit" in refusal(small)
    assert 300 <= sum(pauses) <= connection.MOST_SECONDS_WAITED


def test_a_server_that_never_answers_is_given_up_on(hub, publish, small, monkeypatch):
    monkeypatch.setitem(connection.TIMEOUTS, "read", 1)
    hub.trouble("/revision/", "stall")
    assert publish(small).commit == hub.models["user/tok"].at().id


def test_offline_mode_is_named(hub, refusal, small, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in refusal(small)


def test_a_failed_tag_leaves_a_whole_commit_that_the_next_run_tags(hub, publish, refusal, small):
    hub.trouble("/tag/", 500, 4)
    message = refusal(small, tag="v1")
    repo = hub.models["user/tok"]
    assert f"Commit {repo.at().id} is complete, but lacks the tag v1" in message
    assert publish(small, tag="v1").changes == {}
    assert repo.at("v1") is repo.at()


def test_a_download_that_differs_is_an_error(hub, refusal, small):
    hub.trouble("/resolve/.*/tokenizer.json", "garble", ALWAYS)
    assert "another tokenizer.json than was sent" in refusal(small, tag="v1")
    assert hub.models == {}
    repo = hub.create("user/tok")
    assert f"{repo.at().id} was before" in refusal(small, tag="v1")
    assert (repo.tags, list(hub.models)) == ({}, ["user/tok"])


def test_a_gitignore_cant_make_half_a_commit(hub, refusal, small):
    repo = hub.create("user/tok", {".gitignore": b"tokenizer.json"})
    assert ".gitignore" in refusal(small)
    assert len(repo.commits) == 2
