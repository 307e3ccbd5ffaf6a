"""Short texts that bring out what a pipeline does, each one thing, the most ordinary first."""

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
