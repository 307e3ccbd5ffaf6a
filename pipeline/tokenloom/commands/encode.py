"""`tokenloom encode`: a tokenizer and a corpus in, a folder of training shards out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace

from tokenloom.commands.run import Run
from tokenloom.config.convert import convert
from tokenloom.config.encoding import DEFAULT_SHARD_TOKENS, EncodeConfig
from tokenloom.config.files import dump_config, stored_config
from tokenloom.config.schema import ByteSize
from tokenloom.corpus.faults import ReadTally
from tokenloom.corpus.plan import as_read, check_all_was_found
from tokenloom.corpus.shards import Shard
from tokenloom.counts.deduplicate import deduplicated
from tokenloom.encode.control import Hidden, end_of_document, hide_control_tokens
from tokenloom.encode.conversations import chat_renderer, refuse_conversation
from tokenloom.encode.encoder import id_limit, id_type
from tokenloom.encode.formats.raw import Layout
from tokenloom.encode.formats.table import SHARD_FORMATS
from tokenloom.encode.shards.build import Built, EncodeJob, build_shards
from tokenloom.encode.shards.documents import DocumentEncoder, Encoding
from tokenloom.errors import UserError, plural, printable
from tokenloom.measure.comparison import fingerprints
from tokenloom.runtime.budget import plan_budget, total_size
from tokenloom.runtime.manifest import Json, write_manifest
from tokenloom.tokenizer.loading import LoadedTokenizer
from tokenloom.tokenizer.stated import read_stated
from tokenloom.views.shards import ShardSummary


def encode(config: EncodeConfig, run: Run) -> ShardSummary:
    budget, progress = plan_budget(config.threads, config.memory), run.progress
    if not (config.corpus.path or config.corpus.sources):
        raise UserError("encode needs text. Set corpus.path.")
    # First, so that a mistake shows before any download.
    shards = run.plan_shards(config.corpus, memory=config.memory)
    stored = stored_config(replace(config, corpus=as_read(config.corpus, shards)))
    name = config.tokenizer
    tokenizer = read_stated(name) or run.load([name])[0]
    prints = fingerprints(run.loaded.get(name, name), tokenizer)
    _require_eod_as_text(tokenizer, config.eod)
    eod, eod_id = end_of_document(tokenizer, name, config.eod)
    bos, bos_id = _first_token(tokenizer, name) if config.add_bos else (None, None)
    masked = any(shard.rules.has_conversations for shard in shards)
    layout = _plan_layout(config, tokenizer, printable(stored["tokenizer"]), masked)
    hidden = hide_control_tokens(tokenizer, hide=not config.match_specials)
    shards = _with_template(shards, tokenizer, hidden, name)

    size = total_size(shard.text_bytes for shard in shards)
    encoding = Encoding(
        hidden.spec,
        name,
        config.engine,
        size,
        bos_id,
        eod_id,
        hidden.secret,
        masked,
        config.validation,
    )
    wanted = layout, config.validation, config.shuffle, config.match_specials, bos_id, eod_id
    identity = wanted, prints, tokenizer.templates, tokenizer.roles
    with run.start((identity, [each.identity for each in shards]), budget) as workspace:
        with progress.stage("Loading kernels"):
            encoder = DocumentEncoder(encoding)
        shards = deduplicated(shards, workspace.scratch, budget, config.cluster, progress)
        job = EncodeJob(shards, encoding, layout, config.shuffle, identity)
        built = build_shards(job, encoder, workspace, budget, config.cluster, progress)
        check_all_was_found(shards, built.read, "encode")
        contents = {
            "tokenizer": stored["tokenizer"],
            **prints,
            "vocab_size": id_limit(tokenizer.spec),
            "shard_format": config.format,
            "dtype": layout.dtype.name,
            "masks": masked,
            "sequence_length": config.sequence_length,
            "eod": {"token": eod, "id": eod_id},
            "bos": bos and {"token": bos, "id": bos_id},
            "engine": encoder.encoder.engine,
            "why_not_native": encoder.why_not_native,
            **_contents(built),
            "notes": list(_notes(config, tokenizer, layout, built)),
            "seconds": progress.seconds,
        }
        (built.folder / "config.yaml").write_bytes(dump_config(stored).encode())
        manifest = write_manifest(built.folder, "shards", contents)
        workspace.commit(built.folder, "shards", overwrite=config.overwrite)
    return ShardSummary(run.target, manifest, built.resumed)


def _require_eod_as_text(tokenizer: LoadedTokenizer, eod: str | None) -> None:
    """A number is surely meant as an id, yet most vocabularies have a token spelt so."""
    added = tokenizer.spec.added_ids
    if eod and eod.isascii() and eod.isdigit() and eod not in added:
        meant = [text for text, index in added.items() if index == int(eod)]
        advice = f"For that id, write 'eod={meant[0]}'." if meant else "Give the token's text."
        raise UserError(f"eod={eod} looks like an id, and eod takes a token. {advice}")


def _first_token(tokenizer: LoadedTokenizer, name: str) -> tuple[str, int]:
    before = tokenizer.spec.wrapping[0]
    token = before[0] if len(before) == 1 else tokenizer.roles.get("bos_token")
    ids = {**tokenizer.spec.model.vocabulary, **tokenizer.spec.added_ids}
    if token is None or token not in ids:
        raise UserError(f"{name} has no token that begins a text. Leave out add_bos.")
    return token, ids[token]


def _plan_layout(
    config: EncodeConfig, tokenizer: LoadedTokenizer, name: str, masked: bool
) -> Layout:
    shard_format, dtype = SHARD_FORMATS[config.format], id_type(tokenizer.spec)
    if (ids := id_limit(tokenizer.spec)) > shard_format.most_ids:
        raise UserError(
            f"format={config.format} holds ids under {shard_format.most_ids:,}, and "
            f"{config.tokenizer} has {ids:,}. Choose another format, such as llmc or npy."
        )
    size, length = config.shard_size, config.sequence_length or 1
    if isinstance(size, str):
        if not size.lower().endswith("b"):  # 100M could be tokens or bytes
            raise UserError(
                f"shard_size={size} is not a number of tokens, or a size such as 500MB."
            )
        size = convert(size, ByteSize, "shard_size") // dtype.itemsize
    if size is None and not shard_format.one_file:
        size = DEFAULT_SHARD_TOKENS
    if size is not None and size < length:
        raise UserError(
            f"shard_size={config.shard_size} can't hold {plural(length, 'token')}. Raise it."
        )
    tokens = size and size - size % length
    return Layout(shard_format, dtype, tokens, config.sequence_length, masked, name)


def _with_template(
    shards: list[Shard], tokenizer: LoadedTokenizer, hidden: Hidden, name: str
) -> list[Shard]:
    if not (chats := [shard for shard in shards if shard.rules.has_conversations]):
        return [shard.rendering(refuse_conversation) for shard in shards]
    if "default" not in tokenizer.templates:
        raise UserError(
            f"{chats[0].name} holds conversations, and {name} has no chat template.\n"
            "Use one that has, or read the texts alone, as corpus.column=messages.content."
        )
    if any(shard.rules.dedup == "lines" for shard in chats):
        raise UserError(
            f"corpus.dedup=lines would cut lines out of the conversations of {chats[0].name}. "
            "Use corpus.dedup=documents, which keeps one copy of each conversation."
        )
    render = chat_renderer(tokenizer, hidden)
    return [shard.rendering(render) for shard in shards]


def _contents(built: Built) -> Json:
    groups = {
        group: {**sums, "checksum": f"{sums['checksum']:016x}"}
        for group, sums in sorted(built.groups.items())
    }
    totals = {key: sum(shard[key] for shard in built.shards) for key in ("documents", "tokens")}
    # The pieces of a long document are one document again.
    read = replace(sum(built.read.values(), ReadTally()), documents=totals["documents"], split=0)
    return {**totals, "shards": built.shards, "groups": groups, "read": asdict(read)}


def _notes(
    config: EncodeConfig, tokenizer: LoadedTokenizer, layout: Layout, built: Built
) -> Iterator[str]:
    total: Counter[str] = sum(map(Counter, built.groups.values()), Counter())
    before = tokenizer.spec.wrapping[0]
    if len(before) == 1 and not config.add_bos and total["documents"] > total["conversations"]:
        yield (
            f"This tokenizer puts {before[0]} before a text, and the shards lack it. "
            "To train as the model will be used, set add_bos=true."
        )
    if config.eod and config.eod not in tokenizer.spec.added_ids:
        yield f"eod={config.eod} is an ordinary token, so it can also occur within a document."
    if text := tokenizer.loader_differs_on:
        yield (
            f"The shards follow tokenizer.json. AutoTokenizer gives other ids for {text[:40]!r}, "
            "so load this tokenizer with PreTrainedTokenizerFast."
        )
    if unknown := total["unknown_tokens"]:
        yield f"The shards hold {plural(unknown, 'unknown token')}, whose text is lost."
    if silent := total["without_reply"]:
        yield f"There is nothing in the assistant mask of {plural(silent, 'conversation')}."
    if layout.masked and not layout.format.has_masks:
        yield f"format={config.format} has no place for masks. They are in the .mask files."
    if total["conversations"] and config.corpus.max_document_bytes:
        yield "corpus.max_document_bytes does nothing to a conversation."
    splits = {shard["split"] for shard in built.shards}
    for split in sorted({"train", "validation"} - splits) if config.validation else ():
        yield f"No document fell to {split}. A text file is one document, however long."
    if config.format == "llmc" and layout.dtype.itemsize > 2:
        yield "The ids need 32 bits, so of llm.c only train_llama3.py reads these shards."
