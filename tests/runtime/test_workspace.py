import pytest

from support.runs import file_bytes
from support.texts import SMALL
from tokenloom import UserError
from tokenloom.runtime.budget import format_size, machine_memory
from tokenloom.runtime.workspace import open_workspace


def test_overwrite_replaces_only_what_tokenloom_wrote(train, count):
    old = train(SMALL[:3], vocab_size=300)
    with pytest.raises(UserError, match="overwrite=true"):
        train(SMALL[:3], out=old.path)
    new = train(SMALL[:3], vocab_size=301, chat="none", out=old.path, overwrite=True)
    assert len(new.tokenizer) == 301
    assert not (new.path / "chat_template.jinja").exists()

    (new.path / "model.safetensors").write_bytes(b"weeks of training")
    with pytest.raises(UserError, match=r"holds model\.safetensors"):
        train(SMALL[:3], out=new.path, overwrite=True)
    assert file_bytes(new, "model.safetensors") == b"weeks of training"

    counts = count(SMALL[:3])
    with pytest.raises(UserError, match="never replaced"):
        train(counts=counts, out=counts, overwrite=True)


def test_an_empty_folder_or_a_link_to_one_serves_as_out(train, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    train(SMALL[:3], out=tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real/tokenizer.json").exists()


def test_a_second_run_on_one_out_is_refused(train, tmp_path):
    with open_workspace(tmp_path / "out") as first:
        with pytest.raises(UserError, match="Another run"):
            train(SMALL[:3], out=tmp_path / "out")
        assert first.scratch.is_dir()
    assert not list(tmp_path.iterdir())


def test_an_output_that_was_moved_aside_by_a_killed_run_comes_back(tmp_path):
    (tmp_path / ".out.tokenloom/replaced").mkdir(parents=True)
    (tmp_path / ".out.tokenloom/replaced/tokenizer.json").write_text("old")
    with open_workspace(tmp_path / "out"):
        assert file_bytes(tmp_path / "out") == b"old"


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_containers_limit_is_the_machines_memory(tmp_path, line, file):
    for name, text in {"self/cgroup": line, file: "123456\n", "memory.max": "max\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine_memory(tmp_path, tmp_path) == 123456


def test_sizes_read_as_the_keys_take_them():
    sizes = [0, 999, 1500, 999_999, 12_100_000, 10**9]
    assert list(map(format_size, sizes)) == ["0B", "999B", "1.5kB", "1MB", "12.1MB", "1GB"]
