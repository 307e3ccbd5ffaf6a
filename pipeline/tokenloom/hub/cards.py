"""The card that goes to a repository: ours with its id filled in, the user's own, or none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from tokenloom.config.commands import PublishConfig
from tokenloom.errors import UserError
from tokenloom.folder import card_parts as parts
from tokenloom.folder.card import is_first_edition, is_training_record, render_card
from tokenloom.folder.public import hub_metadata, is_language
from tokenloom.hub.connection import Snapshot
from tokenloom.hub.names import CARD
from tokenloom.hub.upload import StagedUpload
from tokenloom.runtime.manifest import Json
from tokenloom.tokenizer.loading import LoadedTokenizer

_FRONT_MATTER = re.compile(r"\s*---\r?\n(.*?\n)??---[ \t]*(?:\r?\n|\Z)", re.DOTALL)
_NAME_LINE = re.compile(r'^name = "[^"\n]*".*$', re.MULTILINE)
_OF_ONE_TOKENIZER = ("language", "datasets", "base_model")


@dataclass(frozen=True)
class Card:
    metadata: Json
    body: str
    content: bytes

    @property
    def is_ours(self) -> bool:
        return parts.unedited_text(self.body) is not None

    @property
    def is_surely_valid(self) -> bool:
        """Whether its metadata is only what every card of ours has, so the Hub needn't be asked."""
        usual = hub_metadata({})
        return all(key in usual and value == usual[key] for key, value in self.metadata.items())


def parse_card(content: bytes) -> Card:
    text = content.decode("utf-8-sig")
    front = _FRONT_MATTER.match(text)
    try:
        metadata = yaml.safe_load(front[1] or "") if front else None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(metadata, dict | None):
        raise ValueError("its metadata is not keys with values")
    return Card(metadata or {}, text[front.end() :] if front else text, content)


def card_for(upload: StagedUpload, tokenizer: LoadedTokenizer, repo: str) -> Card:
    card = _local_card(upload) if CARD in upload.files else None
    manifest, template = upload.manifest or {}, tokenizer.templates.get("default")
    trained = is_training_record(upload.config, manifest)
    if card is None or (trained and is_first_edition(card.body, upload.config, manifest)):
        tokens = parts.special_tokens_of(tokenizer, manifest.get("stop_ids", ()))
        fresh = parse_card(
            render_card(upload.config, manifest, tokens, template).encode()
            if trained
            else _plain_card(upload, tokenizer, tokens).encode()
        )
        card = Card(fresh.metadata | (card.metadata if card else {}), fresh.body, b"")
    if (text := parts.unedited_text(card.body)) is None:
        return card
    named = _NAME_LINE.sub(f'name = "{repo}"', text, count=1)
    return parse_card(parts.write_card(card.metadata, [named]).encode())


def card_to_send(
    card: Card, stated: Mapping[str, object], remote: Snapshot, *, same_tokenizer: bool
) -> bytes | None:
    """The card with the `stated` metadata, or None where somebody else's card is to stay."""
    inherited = {}
    if CARD in remote.files:
        try:
            old = parse_card(remote.read(CARD))
        except (ValueError, yaml.YAMLError):
            return None
        # The Hub starts a repository with a card of metadata alone, if a licence was chosen.
        if old.is_ours or not old.body.strip():
            inherited = {
                key: value
                for key, value in old.metadata.items()
                if same_tokenizer or not old.is_ours or key not in _OF_ONE_TOKENIZER
            }
        elif old.content != card.content and (card.is_ours or not remote.came_from_us(CARD)):
            return None
    metadata = {**(inherited if card.is_ours else {}), **card.metadata, **stated}
    if metadata == card.metadata:
        return card.content
    return parts.with_metadata(metadata, card.body).encode()


def _local_card(upload: StagedUpload) -> Card:
    try:
        return parse_card(upload.files[CARD].read())
    except UnicodeDecodeError as error:
        raise UserError(f"{CARD} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, yaml.YAMLError) as error:
        problem = getattr(error, "problem", error)
        raise UserError(f"{CARD} begins with invalid YAML: {problem}. Mend it.") from error


def _plain_card(upload: StagedUpload, tokenizer: LoadedTokenizer, tokens: str) -> str:
    template = tokenizer.templates.get("default")
    return parts.write_card(
        hub_metadata(upload.config) | {"tags": ["tokenizer"]},
        [
            f"# A {tokenizer.spec.model.kind} tokenizer of {tokenizer.size:,} tokens",
            parts.usage(chat=bool(template)),
            tokens,
            parts.chat_template(template),
            parts.limits(["This card has no record of how it was made, and no figures."], {}),
        ],
    )


def stated_metadata(config: PublishConfig) -> Json:
    """The card's metadata that keys give. The Hub itself refuses a licence that it doesn't know."""
    licence = config.license and config.license.lower()
    if licence and not re.fullmatch(r"[a-z0-9][a-z0-9.+_-]*", licence):
        raise UserError(
            f"license={config.license} is not one of the Hub's names for a licence. "
            "Write it as mit, apache-2.0, cc-by-4.0 or other."
        )
    for language in config.languages:
        if not is_language(language):
            raise UserError(
                f"languages has {language}, which is not an ISO 639 code. Write each in two or "
                "three small letters, as en or yue, or as code or multilingual."
            )
    stated = {"license": licence, "language": list(dict.fromkeys(config.languages))}
    return {key: value for key, value in stated.items() if value}
