"""Hold an export against the tokenizer that it was made from."""

from support.bpes import ids_of
from support.runtimes import runtime_ids
from tokenloom.export.formats import EXPORT_FORMATS
from tokenloom.tokenizer.loading import load_pretrained


def loaded(source):
    return load_pretrained(source if hasattr(source, "to_str") else str(source))


def backend_of(source):
    return loaded(source).spec.backend()


def differing(format, path, backend, texts):
    """The texts on which the real runtime gives other ids than `backend`."""
    theirs = runtime_ids(format, getattr(path, "path", path), texts, backend)
    return [t for t, a, b in zip(texts, ids_of(backend, texts), theirs, strict=True) if a != b]


def unexcepted(format, source, texts):
    """Those that are of no kind that the export names."""
    named = EXPORT_FORMATS[format].plan(loaded(source), None).differences
    return [text for text in texts if not any(kind.found_in(text) for kind in named)]
