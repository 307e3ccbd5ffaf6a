# Sourced by the other scripts. `environment DIR PIP_ARGUMENTS…` makes a virtual environment in the
# checkout, and installs again only when what it was asked for has changed.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
unset PYTHONDONTWRITEBYTECODE  # modules are compiled when first imported, and should stay so

environment() {
  local folder="$root/$1" python=${PYTHON:-python3} wanted
  shift
  wanted="$root $* $(cat "$root/pyproject.toml" "$root/scripts/constraints.txt" | cksum)"
  [[ -f $folder/installed && $(<"$folder/installed") == "$wanted" ]] && return
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "tokenloom needs Python 3.11 or later. Name one, as in PYTHON=python3.12 $0" >&2
    exit 2
  fi
  echo "Setting up ${folder#"$root/"} …" >&2
  "$python" -m venv "$folder"
  # Compiling every installed module would take longer than the installation.
  (cd "$root" && "$folder/bin/python" -m pip install --quiet --no-compile "$@" >&2)
  echo "$wanted" >"$folder/installed"
}

development_environment() {
  environment .venv-test --constraint scripts/constraints.txt \
    --editable '.[adapt,cluster,gguf,sentencepiece,dev]'
}

# Puts llama.cpp's programs on PATH, from conda-forge, if they are missing and micromamba is there.
llama_cpp() {
  export PATH="$PATH:$root/.venv-llama/bin"
  if ! command -v llama-tokenize >/dev/null && command -v micromamba >/dev/null; then
    echo "Setting up .venv-llama …" >&2
    micromamba create --quiet --yes --prefix "$root/.venv-llama" --channel conda-forge \
      'llama.cpp=*=cpu*' >&2
  fi
}
