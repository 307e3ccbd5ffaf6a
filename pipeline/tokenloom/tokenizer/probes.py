"""Short texts that bring out what a tokenizer does. Each shows one thing, the plainest first."""

PLAIN = (
    "the cat sat on the mat",
    "The Cat",
    "it's done, isn't it? I'M OK.",
    "a , b ?",
    "in 2024, 1234567 or 3.14",
    "two  spaces",
    " leading",
    "trailing ",
    "one\ntwo",
    "a\n\n1",
    "x =  1",
    "if x:\r\n\ty\n    z\n",
    "getHTTPResponse snake_case a/b.c",
    "## x<0x41>y",
    "".join(map(chr, range(0x21, 0x7F))),
)
UNUSUAL = (
    "café mañana Zoë",
    "cafe\u0301",
    "Привет, мир",
    "你好，世界",
    "こんにちは 한국어",
    "مرحبا بالعالم",
    "किताब",
    "தமிழ்",
    "น้ำดื่ม",
    "ሰላም",
    "🦊 👩\u200d🔬",
    "5² ㎏ ﬁ ａ",
    "a\u00a0b\u2028c\u3000d",
    "\ufeffa\u200db",
    "a\x00b\x1bc\x7f",
    "sea▁shore",
    "\U00020bb7 \U0010ffff",
)
PROBES = PLAIN + UNUSUAL


# What a corpus may lack, but users will type.
AWKWARD_TEXTS = (
    " two  spaces, a\ttab ,\r\n\n    an indent ? ",
    "ne\u0301 né 🦊 किताब น้ำดื่ม 你好，世界 5² ㎏ \ufeff\u00a0\u200d\x00\U0010ffff",
    "in 2024 x<0x41>y ## it's\n\n1",
    "sea▁shore",
)
# Each shows a kind of loss at a glance, the gravest first.
LOSS_PROBES = ("The  cafe\u0301\n x²", " a", "a , b", "a▁b", *AWKWARD_TEXTS)
# Where the pipelines that transformers builds for its model types differ.
SPLIT_PROBES = ("a\n\n1", "in 2024", " a", "a  b ", "e\u0301", "किताब", "It's a", *AWKWARD_TEXTS)
CONVERSATION = (
    {"role": "user", "content": "what is one and one"},
    {"role": "assistant", "content": "two"},
    {"role": "user", "content": "and again"},
    {"role": "assistant", "content": "three"},
)
