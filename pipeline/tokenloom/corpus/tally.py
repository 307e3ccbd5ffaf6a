"""What was read, and what was left out and why."""

from dataclasses import dataclass, field, fields

MAX_EXAMPLES = 5


@dataclass
class Tally:
    stored_bytes: int = 0
    """Bytes of the files as stored, compressed or not, that reading has passed."""
    files: int = 0
    documents: int = 0
    """The texts that were yielded. Each piece of a split document is one."""
    empty: int = 0
    """Null or empty texts, and those of which `drop` left nothing."""
    filtered: int = 0
    """Rows that did not meet `where`."""
    broken: int = 0
    """Records, or the rests of files, that `on_error=skip` passed over."""
    broken_examples: list[str] = field(default_factory=list)
    dropped_bytes: int = 0
    shortened: int = 0
    """Documents that `max_document_bytes` cut short."""
    split: int = 0
    """Documents that were too long to stay in one piece."""
    unread_files: int = 0
    """Files that lay beyond `max_bytes`."""
    ignored_files: int = 0
    """Files in a folder that are not corpus. A folder such as `.git` counts as one."""
    json_as_text: int = 0
    """Files that were read as text, though they start like JSON Lines."""

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally(
            **{key.name: getattr(self, key.name) + getattr(other, key.name) for key in fields(self)}
        )
        # Sorted, so that the order in which shards finish doesn't show.
        total.broken_examples = sorted(total.broken_examples)[:MAX_EXAMPLES]
        return total
