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
# What the report of `evaluate` shows in each tokenizer's tokens.
REPORT_SAMPLES = {
    "Chinese": "清晨的渡轮晚点了十分钟，码头上的人一边喝豆浆，一边看雾慢慢散开。",
    "English": "The ferry left ten minutes late, but nobody on the pier seemed to mind the "
    "unseasonable fog.",
    "Code": "def late_by(trips):\n    for trip in trips:\n        if trip.delay > 600:\n"
    "            yield trip.name",
    "JSON": '{"route": "N7", "departs": "2031-04-09T06:45", "fare": 12.50, "stops": [3, 18]}',
    "Numbers": "7 42 365 2024 86400 1234567 3.14159 1,000,000",
    "Indentation": "a\n  b\n    c\n        d\n\te\n\t\tf",
}
