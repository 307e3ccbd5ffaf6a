"""Each finding, on a folder in which one thing is broken."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from support.broken import BOS, EOS, PAD, SIZE, TEMPLATE, TURN, Draft, added, wrapping
from tokenloom.measure.checks.examine import examine
from tokenloom.measure.checks.finding import NAMES

CASES = []
# The library picks one of two tokens with the same id at random.
BY_CHANCE = ["lossy-round-trip", "loader-mismatch", "missing-bytes", "unreachable-tokens"]
KEY = "qZxKvJwPbYgFmQzXkWjVuBdH"


def gives(name, severity, *mentions, also=()):
    """The draft, once broken by the function, has this finding and only those of `also` beside."""

    def register(breaks):
        CASES.append(pytest.param(breaks, name, severity, mentions, also, id=breaks.__name__))

    return register


def with_model(draft, rows=None, generation=None, **config):
    draft.files["config.json"] = {"model_type": "llama", "vocab_size": SIZE, **config}
    if generation:
        draft.files["generation_config.json"] = generation
    if rows:
        tensors = {"model.embed_tokens.weight": np.zeros((rows, 2), np.float32)}
        draft.files["model.safetensors"] = save(tensors)


def on_characters(draft, model):
    draft.spec.update(model=model, pre_tokenizer=None, decoder={"type": "Fuse"}, added_tokens=[])
    del draft.files["tokenizer_config.json"]


@gives("unloadable", "error", "tokenizer.json")
def unknown_step(draft):
    draft.spec["normalizer"] = {"type": "Shout"}


@gives("unloadable", "error", "4,000,000,000")
def absurd_id(draft):
    draft.vocab["zz"] = 4_000_000_000


@gives("unloadable", "error", "byte order mark")
def saved_with_a_bom(draft):
    draft.files["tokenizer.json"] = json.dumps(draft.spec).encode("utf-8-sig")


@gives("unloadable", "error", "generation_config.json")
def side_file_is_not_json(draft):
    draft.files["generation_config.json"] = b'{"eos_token_id": 2,}'


@gives("unloadable", "error", "wrong type")
def length_in_quotes(draft):
    draft.config["model_max_length"] = "512"


@gives("unloadable", "error", "weights")
def weights_cut_short(draft):
    with_model(draft, rows=SIZE)
    draft.files["model.safetensors"] = draft.files["model.safetensors"][:-8]


@gives("broken-merges", "error", '"Ġthe"', also=["unloadable", "id-gaps"])
def merged_token_deleted(draft):
    del draft.vocab["Ġthe"]


@gives(
    "colliding-ids",
    "error",
    '113 is "q" and "zz"',
    also=BY_CHANCE,
)
def two_entries_share_an_id(draft):
    draft.vocab["zz"] = 113


@gives("colliding-ids", "error", "<|new|>", also=["moved-ids"])
def added_token_takes_an_entrys_id(draft):
    draft.added.append(added("<|new|>", 5))


@gives(
    "moved-ids",
    "error",
    "written as 267 and loads as 268",
    also=["id-gaps", "colliding-ids", *BY_CHANCE],
)
def entry_appended_after_an_outside_token(draft):
    draft.added.append(added("<|new|>", SIZE))
    draft.vocab["ca"] = SIZE + 1
    draft.merges.append(["c", "a"])


@gives("moved-ids", "error", "tokenizer_config.json", "written as 300 and loads as 263")
def config_has_an_old_id(draft):
    draft.config["added_tokens_decoder"] = {"300": {"content": "<|eos|>", "special": True}}


@gives("duplicate-tokens", "warning", '"Ġcat" at 261 and 267', also=["id-gaps"])
def key_written_twice(draft):
    text = json.dumps(draft.spec).replace('"<|spare|>": 266', '"<|spare|>": 266, "Ġcat": 267')
    draft.files["tokenizer.json"] = text.encode()


@gives("id-gaps", "warning", "nothing has the id 267", "301 rows")
def hole(draft):
    draft.learn("ox").vocab["ox"] = 300


@gives("post-processor-ids", "error", '"<|bos|>" is 262, but encode writes "e" (101)')
def stale_post_processor(draft):
    draft.spec["post_processor"] = wrapping(("<|bos|>", 101))


@gives("saved-truncation", "error", "after 4 tokens")
def truncates(draft):
    draft.spec["truncation"] = {"max_length": 4, "strategy": "LongestFirst", "stride": 0}


@gives("saved-padding", "warning", "128 tokens")
def pads(draft):
    fixed = {"strategy": {"Fixed": 128}, "direction": "Right", "pad_type_id": 0}
    draft.spec["padding"] = fixed | {"pad_id": PAD, "pad_token": "<|pad|>"}


@gives("saved-dropout", "error", "0.5")
def drops_merges(draft):
    draft.model["dropout"] = 0.5


@gives("encoding-fails", "error", "the cat")
def unk_is_not_in_the_vocabulary(draft):
    on_characters(draft, {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "[UNK]"})


@gives("missing-bytes", "error", "0x5A", "vanishes", also=["id-gaps"])
def letter_missing(draft):
    del draft.vocab["Z"]


@gives("missing-bytes", "warning", "0x00", also=["id-gaps"])
def control_character_missing(draft):
    del draft.vocab["Ā"]


@gives("missing-bytes", "error", "0xE4", "unknown token")
def fallback_byte_missing(draft):
    pieces = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256) if byte != 0xE4)]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    model = {"vocab": vocab, "merges": [], "unk_token": "<unk>", "byte_fallback": True}
    on_characters(draft, {"type": "BPE", **model})
    draft.spec["decoder"] = {"type": "ByteFallback"}


@gives("unknown-characters", "warning", "<unk>")
def small_alphabet(draft):
    on_characters(draft, {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["a", -1]]})


@gives("lossy-round-trip", "error", '"the cat sat on the mat" comes back as "aaa"')
def characters_vanish(draft):
    on_characters(draft, {"type": "BPE", "vocab": {"a": 0}, "merges": []})


@gives("lossy-round-trip", "error", "Ġcat")
def no_decoder(draft):
    draft.spec["decoder"] = None


@gives("lossy-round-trip", "error", "mañana")
def added_word_is_garbled(draft):
    draft.added.append(added("mañana", SIZE, special=False))


@gives(
    "lossy-round-trip",
    "warning",
    "normalizer",
    '"The Cat" comes back as "the cat"',
    also=["unreachable-tokens"],
)
def uncased(draft):
    draft.spec["normalizer"] = {"type": "Lowercase"}


@gives("lossy-round-trip", "warning", r'"cafe\u0301" comes back as "caf\xe9"')
def composes_accents(draft):
    draft.spec["normalizer"] = {"type": "NFC"}


@gives("lossy-round-trip", "warning", "clean_up_tokenization_spaces")
def tidies(draft):
    rows = [["<unk>", -99], *([token, -1] for token in draft.vocab)]
    draft.spec.update(model={"type": "Unigram", "unk_id": 0, "vocab": rows}, added_tokens=[])
    draft.files["tokenizer_config.json"] = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": True,
    }
    del rows[-5:]


@gives("unreachable-tokens", "warning", '" loom" (267)')
def entry_without_a_merge(draft):
    draft.vocab["Ġloom"] = SIZE


@gives("unreachable-tokens", "warning", "split", '"x1" (267)')
def entry_that_the_split_cuts(draft):
    draft.learn("x1")


@gives("unreachable-tokens", "warning", "added token", '"cat" (260), " cat" (261)')
def added_token_shadows_entries(draft):
    draft.added.append(added("ca", SIZE, special=False))


@gives("loader-mismatch", "error", "GPT2Tokenizer", '"a|\\n|\\n|1"')
def class_rebuilds_the_split(draft):
    steps = [{"type": "Digits", "individual_digits": True}, draft.spec["pre_tokenizer"]]
    draft.spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    draft.learn("ĊĊ").config.update(tokenizer_class="GPT2Tokenizer", unk_token=None)


@gives("loader-mismatch", "error", '"<|eso|>" (267)')
def mistyped_role(draft):
    draft.config["eos_token"] = "<|eso|>"


@gives("pad-is-eos", "warning", '"<|eos|>" (263)')
def pads_with_eos(draft):
    draft.config["pad_token"] = "<|eos|>"


@gives("eos-after-prompts", "warning", "add_eos=false")
def ends_every_text(draft):
    draft.spec["post_processor"] = closing = wrapping(("<|eos|>", draft.vocab["<|eos|>"]))
    closing["single"].reverse()


@gives("double-bos", "error", "encode")
def post_processor_writes_two(draft):
    draft.spec["post_processor"] = wrapping(("<|bos|>", BOS), ("<|bos|>", BOS))


@gives("double-bos", "error", "apply_chat_template")
def template_writes_two(draft):
    draft.config["chat_template"] = "{{ bos_token }}<|bos|>" + TEMPLATE


@gives("double-bos", "warning", "add_special_tokens=False")
def both_write_one(draft):
    draft.spec["post_processor"] = wrapping(("<|bos|>", BOS))
    draft.config["chat_template"] = "{{ bos_token }}" + TEMPLATE


@gives("broken-template", "error", "line 2")
def syntax_error(draft):
    draft.config["chat_template"] = "a\n{% if %}"


@gives("broken-template", "error", "unsafe")
def leaves_the_sandbox(draft):
    draft.config["chat_template"] = "{{ messages.__class__.__mro__ }}"


@gives("empty-assistant-mask", "warning", "{% generation %}")
def no_generation_block(draft):
    draft.config["chat_template"] = re.sub(r"{% (end)?generation %}", "", TEMPLATE)


@gives("empty-assistant-mask", "error")
def generation_block_never_reached(draft):
    draft.config["chat_template"] = TEMPLATE.replace("'assistant'", "'model'")


@gives("split-template-markers", "error", '"<|user|>" is 8 tokens')
def marker_built_from_the_role(draft):
    draft.config["chat_template"] = TEMPLATE.replace("{{ m.role }}", "<|{{ m.role }}|>")


@gives("embedding-too-small", "error", '"<|spare|>" (266)')
def config_lacks_a_row(draft):
    with_model(draft, vocab_size=SIZE - 1)


@gives("embedding-too-small", "error", "260 rows")
def nested_config_lacks_rows(draft):
    draft.files["config.json"] = {"text_config": {"vocab_size": 260}}


@gives("embedding-shape", "error", "embed_tokens.weight has 260", also=["embedding-too-small"])
def weights_were_not_resized(draft):
    with_model(draft, rows=260)


@gives("embedding-padded", "note", "53 rows")
def padded(draft):
    with_model(draft, rows=320, vocab_size=320)


@gives("embedding-padded", "warning", "own tokenizer")
def another_models_tokenizer(draft):
    with_model(draft, vocab_size=32000)


@gives("stop-ids", "error", 'a reply ends with "<|eos|>" (263)', "generation_config.json")
def generation_misses_the_end_of_a_turn(draft):
    with_model(draft, generation={"eos_token_id": [PAD, TURN]}, eos_token_id=EOS)


@gives("stop-ids", "error", "config.json")
def nested_stop_id_differs(draft):
    draft.files["config.json"] = {"text_config": {"eos_token_id": 2}}
    del draft.config["chat_template"]


@gives("stop-ids", "error", "50256")
def stop_id_without_a_token(draft):
    with_model(draft, generation={"eos_token_id": [EOS, 50256]})


@gives("stop-ids", "warning", "not at eos_token")
def stops_only_after_replies(draft):
    with_model(draft, eos_token_id=EOS)
    draft.config["eos_token"] = "<|spare|>"


@gives("model-special-ids", "warning", "bos_token_id to 262")
def other_bos(draft):
    with_model(draft, bos_token_id=1, eos_token_id=[TURN, EOS], pad_token_id=EOS)


@gives("secret-like-tokens", "warning", "1 token", '"qZxK…" (289)', also=["boilerplate-tokens"])
def learned_a_key(draft):
    draft.learn(KEY)


@gives("boilerplate-tokens", "note", "clickheretosubscribenow")
def learned_a_banner(draft):
    draft.learn("clickheretosubscribenow")


def test_the_draft_is_sound(tmp_path):
    draft = Draft()
    with_model(draft, rows=SIZE, generation={"eos_token_id": [TURN, EOS]}, bos_token_id=BOS)
    assert draft.findings(tmp_path) == []


@pytest.mark.parametrize(("breaks", "name", "severity", "mentions", "also"), CASES)
def test_a_fault_is_found(breaks, name, severity, mentions, also, tmp_path):
    draft = Draft()
    breaks(draft)
    findings = draft.findings(tmp_path)
    assert {finding.name for finding in findings} - {*also} == {name}, findings
    found = next(finding for finding in findings if finding.name == name)
    assert found.severity == severity
    assert found.example and found.remedy
    for mention in mentions:
        assert mention in f"{found.message} {found.example} {found.remedy}"


def test_no_finding_gives_a_secret_away(tmp_path):
    draft = Draft().learn(KEY)
    draft.merges.clear()  # so that its pieces are listed as unreachable too
    findings = draft.findings(tmp_path)
    assert {"secret-like-tokens", "unreachable-tokens"} <= {finding.name for finding in findings}
    assert KEY[:6] not in repr(findings)


def test_a_lone_file_is_checked_too(tmp_path):
    draft = Draft()
    draft.spec["decoder"] = None
    (tmp_path / "mine.json").write_text(json.dumps(draft.spec))
    assert [f.name for f in examine(str(tmp_path / "mine.json")).findings] == ["lossy-round-trip"]


def test_every_name_is_tested_and_documented():
    tested = {case.values[1] for case in CASES} | {"unseen-tokens", "under-trained-tokens"}
    tested |= {"foreign-shards", "damaged-shards", "stray-shards"}  # with encode's tests
    tested |= {"changed-ids"}  # with the tests of a next version
    page = (Path(__file__).parents[3] / "docs/check.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `([a-z-]+)` \| ((?:error|warning|note)[^|]*)\|", page, re.M))
    assert tested == set(NAMES) == set(rows)
    for case in CASES:
        assert case.values[2] in rows[case.values[1]]
