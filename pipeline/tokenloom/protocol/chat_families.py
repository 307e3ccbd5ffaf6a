"""What each built-in chat format needs beside its template: its tokens, and how to read a reply."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Variant:
    """What a switch under `chat` does to a family."""

    edits: tuple[tuple[str, str], ...] = ()
    """Each a pattern that the template has, and what takes its place."""
    special: tuple[str, ...] = ()
    hint: str | None = None
    """What the summary says while the switch is off."""


@dataclass(frozen=True)
class Family:
    end_of_turn: str
    other_special: tuple[str, ...]
    reply_starts: tuple[str, ...]
    plain: tuple[str, ...] = ()
    always_bos: bool = False
    ends_documents: bool = False
    # The parts of a reply other than its text, in the terms of transformers' `response_template`.
    reply_fields: dict[str, object] = field(default_factory=dict)
    variants: dict[str, Variant] = field(default_factory=dict)

    @property
    def has_tools(self) -> bool:
        return "tool_calls" in self.reply_fields

    @property
    def response_template(self) -> dict[str, object]:
        # Without `join`, the line end between two tool calls would replace the text before them.
        content = {"close_pattern": _to_the_end(self.end_of_turn), "repeats": True, "join": ""}
        return {
            "defaults": {"role": "assistant"},
            "start_anchor": list(self.reply_starts),
            "fields": {**self.reply_fields, "content": content},
        }


def _to_the_end(end_of_turn: str) -> str:
    """A pattern for the stop token and whatever follows it, such as a batch's padding."""
    return f"{re.escape(end_of_turn)}.*"


_DEEPSEEK_END, _ENDS = "<｜end▁of▁sentence｜>", ("begin", "end")

FAMILIES = {
    "chatml": Family(
        end_of_turn="<|im_end|>",
        other_special=("<|im_start|>",),
        reply_starts=("<|im_start|>assistant\n",),
    ),
    "llama3": Family(
        end_of_turn="<|eot_id|>",
        other_special=("<|start_header_id|>", "<|end_header_id|>"),
        reply_starts=("<|start_header_id|>assistant<|end_header_id|>\n\n",),
        always_bos=True,
        variants={
            "tools": Variant(
                special=("<|python_tag|>",),
                hint="To serve tool calls with vLLM, set chat.tools=true: its Llama parser looks "
                "up <|python_tag|>.",
            )
        },
        reply_fields={
            # No token marks a call: it is a reply that is one JSON object with these two keys.
            "tool_calls": {
                "open_pattern": r'^\s*\{\s*"name":\s*"(?P<name>[^"]+)",\s*"parameters":',
                "close_pattern": rf"\}}\s*(?:{_to_the_end('<|eot_id|>')}|$)",
                "repeats": True,
                "content": "json",
                "transform": {
                    "type": "function",
                    "function": {"name": "{name}", "arguments": "{content}"},
                },
            },
        },
    ),
    "qwen3": Family(
        end_of_turn="<|im_end|>",
        other_special=("<|im_start|>",),
        reply_starts=("<|im_start|>assistant\n",),
        plain=(
            "<tool_call>",
            "</tool_call>",
            "<tool_response>",
            "</tool_response>",
            "<think>",
            "</think>",
        ),
        variants={
            "append_only": Variant(
                edits=((r"(?<=\{%- if )is_recent and .*(?= -%\})", "true"),),
                hint="This template drops earlier turns' thinking. For TRL's GRPO with tools, "
                "set chat.append_only=true.",
            )
        },
        reply_fields={
            "reasoning_content": {"open": "<think>", "close": "</think>"},
            "tool_calls": {
                "open": "<tool_call>",
                "close": "</tool_call>",
                "repeats": True,
                "content": "json",
                "transform": {"type": "function", "function": "{content}"},
            },
        },
    ),
    "mistral": Family(
        end_of_turn="</s>",
        other_special=(
            "[INST]",
            "[/INST]",
            "[SYSTEM_PROMPT]",
            "[/SYSTEM_PROMPT]",
            "[AVAILABLE_TOOLS]",
            "[/AVAILABLE_TOOLS]",
            "[TOOL_CALLS]",
            "[TOOL_RESULTS]",
            "[TOOL_CONTENT]",
            "[/TOOL_RESULTS]",
        ),
        reply_starts=("[/INST]", "[/TOOL_RESULTS]", "[/SYSTEM_PROMPT]"),
        always_bos=True,
        ends_documents=True,
        variants={
            # The tools go before the first user turn, where they can stay.
            "append_only": Variant(
                edits=(
                    (
                        r"loop\.index0 == turn\.last_user -%\}",
                        "turn.last_user is not none -%}{%- set turn.last_user = none -%}",
                    ),
                )
            ),
            "require_ids": Variant(
                edits=(
                    (
                        r"turn\.awaited\[0\] or ''",
                        "refuse('a tool message without a tool_call_id')",
                    ),
                    (r"turn\.awaited\[-1\]", "(call.id or refuse('a tool call without an id'))"),
                    (r", numbered=0, awaited=\[\]", ""),
                    (r".*(A call without an id|set turn\.numbered|set turn\.awaited).*\n", ""),
                )
            ),
        },
        reply_fields={
            "tool_calls": {
                "open": "[TOOL_CALLS]",
                "close_pattern": _to_the_end("</s>"),
                "content": "json",
                "transform_each": True,
                "transform": {
                    "type": "function",
                    "id": "{id}",
                    "function": {"name": "{name}", "arguments": "{arguments}"},
                },
            },
        },
    ),
    "deepseek": Family(
        end_of_turn=_DEEPSEEK_END,
        other_special=("<｜User｜>", "<｜Assistant｜>"),
        reply_starts=("<｜Assistant｜>", "<｜tool▁output▁end｜>"),
        plain=(
            *(f"<｜tool▁{part}▁{end}｜>" for part in ("calls", "call", "output") for end in _ENDS),
            "<｜tool▁sep｜>",
            "<think>",
            "</think>",
        ),
        always_bos=True,
        ends_documents=True,
        reply_fields={
            "reasoning_content": {"open": "<think>", "close": "</think>"},
            "tool_calls": {
                "open_pattern": "(?:<｜tool▁calls▁begin｜>)?<｜tool▁call▁begin｜>"
                "(?P<name>[^<]+)<｜tool▁sep｜>",
                "close_pattern": "<｜tool▁call▁end｜>(?:<｜tool▁calls▁end｜>)?",
                "repeats": True,
                "content": "json",
                "transform": {
                    "type": "function",
                    "function": {"name": "{name}", "arguments": "{content}"},
                },
            },
        },
    ),
    "gemma": Family(
        end_of_turn="<end_of_turn>",
        other_special=("<start_of_turn>",),
        reply_starts=("<start_of_turn>model\n",),
        always_bos=True,
    ),
}
