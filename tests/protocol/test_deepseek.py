"""The text of `chat=deepseek`. `test_templates.py` holds it to what all templates must do."""

from support.chats import assistant, call, result, system, user

END = "<｜end▁of▁sentence｜>"


def test_a_chat_with_thinking_and_tools(train):
    tokenizer = train(["Rain or not?"], recipe="deepseek", chat="deepseek").tokenizer
    messages = [
        system("Be brief."),
        user("Hi"),
        assistant("Hello", reasoning_content="dropped, as the turn is over"),
        user("Rain?"),
        assistant(None, reasoning_content="Look.", tool_calls=[call({"city": "Köln"})]),
        result("dry"),
        assistant("No."),
    ]
    name = messages[4]["tool_calls"][0]["function"]["name"]
    calling = (
        f"<think>Look.</think><｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{name}<｜tool▁sep｜>"
        f'{{"city": "Köln"}}<｜tool▁call▁end｜><｜tool▁calls▁end｜>{END}'
    )
    chat = tokenizer.apply_chat_template(messages, return_assistant_tokens_mask=True)
    assert tokenizer.decode(chat.input_ids) == (
        f"<｜begin▁of▁sentence｜>Be brief.<｜User｜>Hi<｜Assistant｜>Hello{END}<｜User｜>Rain?"
        f"<｜Assistant｜>{calling}<｜tool▁output▁begin｜>dry<｜tool▁output▁end｜>No.{END}"
    )
    masked = [i for i, keep in zip(chat.input_ids, chat.assistant_masks, strict=True) if keep]
    assert tokenizer.decode(masked) == f"Hello{END}{calling}No.{END}"
    prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True).input_ids
    assert tokenizer.parse_response(f"No.{END}", prefix=prompt) == assistant("No.")
    assert tokenizer.eos_token == END
