"""The keys of `publish`."""

from dataclasses import dataclass

from tokenloom.config.schema import key


@dataclass(frozen=True)
class PublishConfig:
    tokenizer: str = key(
        "", "a tokenizer or model folder, a tokenizer.json or a Hub id", required=True
    )
    repo: str = key("", "the Hub repository, as user/name", required=True)
    private: bool = key(True, "whether a new repository is private")
    revision: str | None = key(None, "the branch to commit to; without one, main")
    create_pr: bool = key(False, "open a pull request instead of committing to the branch")
    tag: str | None = key(None, "a tag for the commit")
    license: str | None = key(None, "the card's licence, as the Hub names it: mit, apache-2.0")
    languages: tuple[str, ...] = key(
        (),
        "the card's ISO 639 codes, as [en,fr,code]; without them, the groups that are such codes",
    )
    force: bool = key(False, "publish in spite of errors, or over an incompatible tokenizer")
    dry_run: bool = key(False, "list what would change, and change nothing")
