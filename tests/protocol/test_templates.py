"""The built-in templates, run by transformers. Expected texts are those of the families' own."""

import json
import os
from functools import cache

import pytest
from jinja2 import TemplateError
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from support.chats import assistant, call, result, system, text, user
from tokenloom.protocol.chat import builtin_chat

NAMES = ["chatml", "llama3", "qwen3", "mistral", "gemma", "deepseek"]
WITH_TOOLS = ["llama3", "qwen3", "mistral", "deepseek"]
TOOLS = [{"type": "function", "function": {"name": "météo"}}]
TOOL_JSON = '{"type": "function", "function": {"name": "météo"}}'
IMAGE = {"type": "image"}


@cache
def tokenizer(name, *, add_bos=False, bos="<s>", media=()):
    chat = builtin_chat(name, add_bos=add_bos)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({char: index for index, char in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(list(chat.special))
    backend.add_tokens([AddedToken(marker, normalized=False) for marker in chat.plain])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token=bos,
        # Not the end of a turn, which the templates must write whatever eos_token is.
        eos_token="<|endoftext|>",
        pad_token="<|pad|>",
        extra_special_tokens={f"{medium}_token": f"<|{medium}|>" for medium in media},
        chat_template=chat.template,
        response_template=json.loads(json.dumps(chat.response_template)),
    )


def render(name, messages, **options):
    return tokenizer(name).apply_chat_template(messages, tokenize=False, **options)


def encode(name, messages, **options):
    return tokenizer(name).apply_chat_template(messages, return_dict=True, **options)


def masked_text(name, messages, **options):
    encoded = encode(name, messages, return_assistant_tokens_mask=True, **options)
    pairs = zip(encoded["input_ids"], encoded["assistant_masks"], strict=True)
    return tokenizer(name).decode([token for token, is_reply in pairs if is_reply])


def end_of_turn(name):
    return builtin_chat(name, add_bos=False).end_of_turn


CHAT = [system("Be brief. "), user(" Hi"), assistant("Héllo 🦊 "), user("Bye")]
TOOL_CHAT = [
    system("Be brief."),
    user("Rain?"),
    assistant(None, tool_calls=[call({"city": "Köln"})]),
    result("dry"),
    assistant("No."),
]
CHATML = (
    "<|im_start|>system\nBe brief. <|im_end|>\n<|im_start|>user\n Hi<|im_end|>\n"
    "<|im_start|>assistant\nHéllo 🦊 <|im_end|>\n<|im_start|>user\nBye<|im_end|>\n"
)


@pytest.mark.parametrize(
    ("name", "expected", "prompt"),
    [
        ("chatml", CHATML, "<|im_start|>assistant\n"),
        ("qwen3", CHATML, "<|im_start|>assistant\n"),
        (
            "llama3",
            "<s><|start_header_id|>system<|end_header_id|>\n\nBe brief.<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\nHéllo 🦊<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nBye<|eot_id|>",
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        (
            "mistral",
            "<s>[SYSTEM_PROMPT]Be brief. [/SYSTEM_PROMPT][INST] Hi[/INST]Héllo 🦊 </s>"
            "[INST]Bye[/INST]",
            "",
        ),
        (
            "gemma",
            "<s><start_of_turn>user\nBe brief. \n\nHi<end_of_turn>\n"
            "<start_of_turn>model\nHéllo 🦊<end_of_turn>\n<start_of_turn>user\nBye<end_of_turn>\n",
            "<start_of_turn>model\n",
        ),
    ],
    ids=["chatml", "qwen3", "llama3", "mistral", "gemma"],
)
def test_a_conversation_renders_as_in_its_family(name, expected, prompt):
    assert render(name, CHAT) == expected
    assert render(name, CHAT, add_generation_prompt=True) == expected + prompt


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chatml", "<|im_start|>user\nHi<|im_end|>\n"),
        ("qwen3", "<|im_start|>user\nHi<|im_end|>\n"),
        ("llama3", "<s><|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"),
        ("mistral", "<s>[INST]Hi[/INST]"),
        ("gemma", "<s><start_of_turn>user\nHi<end_of_turn>\n"),
    ],
)
def test_no_system_message_is_added(name, expected):
    assert render(name, [user("Hi")]) == expected
    assert render(name, [{**user("Hi"), "tool_calls": []}], tools=[]) == expected


def test_chatml_renders_as_smollm2_does():
    try:
        smollm2 = PreTrainedTokenizerFast.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    except OSError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"SmolLM2 doesn't load: {error}")
    messages = [*CHAT, assistant("\n{{ x }}\n"), result(""), user("a\r\nb")]
    for length in range(1, len(messages) + 1):
        for prompt in (False, True):
            assert render("chatml", messages[:length], add_generation_prompt=prompt) == (
                smollm2.apply_chat_template(
                    messages[:length], tokenize=False, add_generation_prompt=prompt
                )
            )


@pytest.mark.parametrize("add_bos", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_bos_is_written_once_at_most(name, add_bos):
    rendered = tokenizer(name, add_bos=add_bos).apply_chat_template(CHAT, tokenize=False)
    without = tokenizer(name, add_bos=add_bos, bos=None).apply_chat_template(CHAT, tokenize=False)
    assert "<s>" not in without
    assert rendered == ("<s>" if add_bos or name not in ("chatml", "qwen3") else "") + without


@pytest.mark.parametrize("name", NAMES)
def test_the_mask_covers_replies_and_their_stop_tokens_only(name):
    messages = [system("S"), user("é"), assistant("Héllo 🦊"), user("🦊"), assistant(""), user("?")]
    stop = end_of_turn(name)
    assert masked_text(name, messages, add_generation_prompt=True) == f"Héllo 🦊{stop}{stop}"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("content", ["Well,", [text("Well,")]])
def test_a_reply_can_be_continued(name, content):
    prompt = render(name, [user("Hi")], add_generation_prompt=True, enable_thinking=False)
    begun = render(name, [user("Hi"), assistant(content)], continue_final_message=True)
    assert begun == prompt + "Well,"


@pytest.mark.parametrize("name", NAMES)
def test_control_tokens_in_user_text_can_be_kept_as_text(name):
    chat = builtin_chat(name, add_bos=False)
    markers = [*chat.special, *chat.plain]
    marker_ids = set(tokenizer(name).convert_tokens_to_ids(markers))

    def marker_ids_in(question, **options):
        ids = encode(name, [user(question), assistant("No.")], **options)["input_ids"]
        assert question in tokenizer(name).decode(ids)
        return [token for token in ids if token in marker_ids]

    quoting = f"quote {' '.join(markers)} please"
    assert marker_ids_in(quoting) != marker_ids_in("Hi")
    assert marker_ids_in(quoting, sanitize_control_tokens=True) == marker_ids_in("Hi")


@pytest.mark.parametrize("name", NAMES)
def test_text_parts_render_as_strings_do(name):
    in_parts = [{**message, "content": [text(message["content"])]} for message in CHAT]
    assert render(name, in_parts) == render(name, CHAT)


@pytest.mark.parametrize("medium", ["image", "audio", "video"])
@pytest.mark.parametrize("name", NAMES)
def test_media_parts_need_their_placeholder(name, medium):
    messages = [user([text("a"), {"type": medium}, text("b")])]
    rendered = tokenizer(name, media=(medium,)).apply_chat_template(messages, tokenize=False)
    assert rendered == render(name, [user(f"a<|{medium}|>b")])
    with pytest.raises(TemplateError, match=f"no {medium}_token.*specials.{medium}=true"):
        render(name, messages)


LLAMA_TOOLS = (
    'Respond in the format {"name": function name, "parameters": dictionary of argument name and '
    "its value}.Do not use variables.\n\n"
    '{\n    "type": "function",\n    "function": {\n        "name": "météo"\n    }\n}\n\n'
)
TOOL_REPLIES = {
    "llama3": ('{"name": "météo", "parameters": {"city": "Köln"}}<|eot_id|>', "No.<|eot_id|>"),
    "qwen3": (
        '<tool_call>\n{"name": "météo", "arguments": {"city": "Köln"}}\n</tool_call><|im_end|>',
        "<think>\n\n</think>\n\nNo.<|im_end|>",
    ),
    "mistral": (
        '[TOOL_CALLS][{"name": "météo", "arguments": {"city": "Köln"}, "id": "abc123xyz"}]</s>',
        "No.</s>",
    ),
}
AROUND_TOOL_REPLIES = {
    "llama3": (
        "<s><|start_header_id|>system<|end_header_id|>\n\nEnvironment: ipython\nBe brief.<|eot_id|>"
        "<|start_header_id|>user<|end_header_id|>\n\nGiven the following functions, please respond "
        "with a JSON for a function call with its proper arguments that best answers the given "
        f"prompt.\n\n{LLAMA_TOOLS}Rain?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n",
        '<|start_header_id|>ipython<|end_header_id|>\n\n"dry"<|eot_id|>'
        "<|start_header_id|>assistant<|end_header_id|>\n\n",
        "",
    ),
    "qwen3": (
        "<|im_start|>system\nBe brief.\n\n# Tools\n\nYou may call one or more functions to assist "
        "with the user query.\n\nYou are provided with function signatures within <tools></tools> "
        f"XML tags:\n<tools>\n{TOOL_JSON}\n</tools>\n\nFor each function call, return a json "
        "object with function name and arguments within <tool_call></tool_call> XML tags:\n"
        '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>'
        "<|im_end|>\n<|im_start|>user\nRain?<|im_end|>\n<|im_start|>assistant\n",
        "\n<|im_start|>user\n<tool_response>\ndry\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n",
        "\n",
    ),
    "mistral": (
        "<s>[SYSTEM_PROMPT]Be brief.[/SYSTEM_PROMPT]"
        f"[AVAILABLE_TOOLS][{TOOL_JSON}][/AVAILABLE_TOOLS][INST]Rain?[/INST]",
        "[TOOL_RESULTS]abc123xyz[TOOL_CONTENT]dry[/TOOL_RESULTS]",
        "",
    ),
}


@pytest.mark.parametrize("name", TOOL_REPLIES)
def test_tool_use_renders_as_in_its_family_and_only_replies_are_masked(name):
    calling, answer = TOOL_REPLIES[name]
    before, between, after = AROUND_TOOL_REPLIES[name]
    assert render(name, TOOL_CHAT, tools=TOOLS) == before + calling + between + answer + after
    assert masked_text(name, TOOL_CHAT, tools=TOOLS) == calling + answer


@pytest.mark.parametrize("name", WITH_TOOLS)
@pytest.mark.parametrize(("mapping", "string"), [({"n": 1}, '{"n": 1}'), ({}, "{}"), ({}, "")])
def test_arguments_render_alike_as_a_mapping_and_as_json(name, mapping, string):
    from_mapping = render(name, [user("Hi"), assistant("", tool_calls=[call(mapping)])])
    assert f"{'｜>' if name == 'deepseek' else ': '}{json.dumps(mapping)}" in from_mapping
    assert render(name, [user("Hi"), assistant("", tool_calls=[call(string)])]) == from_mapping


@pytest.mark.parametrize("name", WITH_TOOLS)
@pytest.mark.parametrize("data", [{"wet": False}, [1, None], [{"a": "é"}], [], 0, False])
def test_a_tool_result_that_is_data_is_written_as_json(name, data):
    as_text = json.dumps("X") if name == "llama3" else "X"
    expected = render(name, [result("X")]).replace(as_text, json.dumps(data, ensure_ascii=False))
    assert render(name, [result(data)]) == expected


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_a_tool_result_may_come_in_parts(name):
    assert render(name, [result([text("dry")])]) == render(name, [result("dry")])


def test_llama3_takes_a_date_and_tools_in_the_system_turn():
    rendered = render(
        "llama3", [system("S")], tools=TOOLS, tools_in_user_message=False, date_string="1 May 2030"
    )
    assert rendered == (
        "<s><|start_header_id|>system<|end_header_id|>\n\nEnvironment: ipython\n"
        "Today Date: 1 May 2030\n\nYou have access to the following functions. To call a function, "
        f"please respond with JSON for a function call.{LLAMA_TOOLS}S<|eot_id|>"
    )


def test_qwen3_puts_parallel_calls_in_one_turn_and_their_results_in_the_next():
    messages = [assistant("Both.", tool_calls=[call({}), call({})]), result("a"), result("b")]
    one_call = '\n<tool_call>\n{"name": "météo", "arguments": {}}\n</tool_call>'
    assert render("qwen3", messages) == (
        f"<|im_start|>assistant\nBoth.{one_call}{one_call}<|im_end|>\n<|im_start|>user\n"
        "<tool_response>\na\n</tool_response>\n<tool_response>\nb\n</tool_response><|im_end|>\n"
    )


def test_mistral_merges_messages_in_a_row_and_offers_tools_before_the_last_question():
    messages = [user("a"), assistant("b"), assistant([text("c"), text("d")]), user("a"), user("e")]
    assert render("mistral", messages, tools=TOOLS) == (
        f"<s>[INST]a[/INST]b\n\nc\n\nd</s>[AVAILABLE_TOOLS][{TOOL_JSON}][/AVAILABLE_TOOLS]"
        "[INST]a\n\ne[/INST]"
    )


def test_mistral_puts_a_lone_image_before_its_text():
    with_images = tokenizer("mistral", media=("image",))
    rendered = with_images.apply_chat_template([user([text("What?"), IMAGE])], tokenize=False)
    assert rendered == "<s>[INST]<|image|>What?[/INST]"


@pytest.mark.parametrize(
    "reply",
    [assistant("Four.", reasoning_content="2+2\n"), assistant("<think>\n2+2\n</think>\n\nFour.")],
    ids=["field", "inline"],
)
def test_qwen3_keeps_thinking_only_after_the_last_question(reply):
    messages = [user("Sum?"), reply, user("Again?"), reply]
    assert masked_text("qwen3", messages) == (
        "Four.<|im_end|><think>\n2+2\n</think>\n\nFour.<|im_end|>"
    )
    assert encode("qwen3", messages, sanitize_control_tokens=True) == encode("qwen3", messages)


@pytest.mark.parametrize("dry", [result("dry"), user("<tool_response>\ndry\n</tool_response>")])
def test_qwen3_keeps_thinking_across_tool_results(dry):
    calling = assistant("", reasoning_content="Look it up.", tool_calls=[call({})])
    rendered = render("qwen3", [user("Rain?"), calling, dry])
    assert "assistant\n<think>\nLook it up.\n</think>\n\n<tool_call>" in rendered


@pytest.mark.parametrize(("enabled", "ending"), [(True, ""), (False, "<think>\n\n</think>\n\n")])
def test_qwen3_thinking_can_be_turned_off(enabled, ending):
    prompt = render("qwen3", [user("Hi")], add_generation_prompt=True, enable_thinking=enabled)
    assert prompt == f"<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n{ending}"


CALLING = [user("Hi"), assistant("", tool_calls=[call({})])]
THINKING = [user("Hi"), assistant("A", reasoning_content="Hm.")]
UNRENDERABLE = [
    (["chatml", "gemma"], [user("Hi")], {"tools": TOOLS}, "tools or tool calls"),
    (["chatml", "gemma"], CALLING, {}, "tools or tool calls"),
    (["chatml", "llama3", "mistral", "gemma"], THINKING, {}, "reasoning_content"),
    (NAMES, [user("Hi")], {"documents": [{"title": "T", "text": "t"}]}, "documents"),
    (NAMES, [{"content": "Hi"}], {}, "without a role"),
    (NAMES, [{**user("Hi"), "tool_calls": [call({})]}], {}, "tool calls in a user message"),
    (NAMES, [user([{"type": "file"}])], {}, "A content part must"),
    (NAMES, [user(["Hi"])], {}, "A content part must"),
    (NAMES, [user(text("Hi"))], {}, "a string or a list"),
    (NAMES, [user(0)], {}, "a string or a list"),
    (["qwen3", "mistral", "gemma"], [{"role": "critic", "content": "No"}], {}, "the role critic"),
    (["gemma"], [system("S")], {}, "without a user message"),
    (["gemma"], [user("a"), user("b")], {}, "take turns"),
    (["gemma"], [user("a"), result("b")], {}, "the role tool"),
    (["llama3", "mistral"], [system("S")], {"tools": TOOLS}, "a user message"),
    (["llama3"], [user("Hi")], {"builtin_tools": ["brave_search"]}, "builtin_tools"),
    (["llama3"], [assistant("Wait.", tool_calls=[call({})])], {}, "beside a tool call"),
    (["llama3"], [assistant("", tool_calls=[call({}), call({})])], {}, "beside a tool call"),
    (WITH_TOOLS, [assistant("", tool_calls=[{"id": "a"}])], {}, "without a name"),
]


@pytest.mark.parametrize(
    ("name", "messages", "options", "cause"),
    [(name, *case) for names, *case in UNRENDERABLE for name in names],
)
def test_what_a_template_cannot_render_is_refused(name, messages, options, cause):
    with pytest.raises(TemplateError, match=cause):
        render(name, messages, **options)


def call_without_id(arguments):
    return {"type": "function", "function": call(arguments)["function"]}


NESTED = {"where": {"city": "Köln"}}
REPLIES = [
    *[(name, assistant("Héllo\n\n🦊")) for name in NAMES],
    ("llama3", assistant('{"name": "Ann", "age": 3}')),
    ("llama3", {"role": "assistant", "tool_calls": [call_without_id(NESTED)]}),
    ("mistral", assistant("Both.", tool_calls=[call(NESTED), call({})])),
    ("deepseek", assistant("Four.", reasoning_content="2+2")),
    ("deepseek", assistant("Both.", tool_calls=[call_without_id(NESTED), call_without_id({})])),
    ("qwen3", assistant("Four.", reasoning_content="2+2")),
    ("qwen3", assistant("Both.", tool_calls=[call_without_id(NESTED), call_without_id({})])),
]


@pytest.mark.parametrize(("name", "reply"), REPLIES)
def test_parse_response_gives_back_the_message(name, reply):
    prompt = render(name, CHAT, add_generation_prompt=True)
    generated = render(name, [*CHAT, reply]).removeprefix(prompt).rstrip("\n")
    parse = tokenizer(name).parse_response
    assert parse(generated, prefix=prompt) == reply
    assert parse(generated.removesuffix(end_of_turn(name)), prefix=prompt) == reply
    padded = tokenizer(name).encode(generated + "<|pad|><|pad|>")
    assert parse(padded, prefix=tokenizer(name).encode(prompt)) == reply


@pytest.mark.parametrize("name", TOOL_REPLIES)
def test_parse_response_reads_the_reply_to_a_tool_result(name):
    prompt = render(name, TOOL_CHAT[:-1], tools=TOOLS, add_generation_prompt=True)
    assert tokenizer(name).parse_response(TOOL_REPLIES[name][1], prefix=prompt) == assistant("No.")
