# shellcheck shell=bash disable=SC2034  # the variables are for the scripts that source this
# What the scripts beside this file share. They work from any directory, and leave it as it is.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

has() { command -v "$1" >/dev/null; }
say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 2
}

# Prints the comment at the top of the running script, and exits.
show_help() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  exit 0
}

# For a script that takes only --help.
read_no_arguments() {
  [[ ${1:-} != -h && ${1:-} != --help ]] || show_help
  (($# == 0)) || die "cannot understand '$*'; see --help"
}

# Takes --help or --preset NAME from the front of its arguments, and sets `preset` and the array `rest`.
read_preset() {
  preset=release
  case "${1:-}" in
    -h | --help) show_help ;;
    --preset=*) preset=${1#*=} && shift ;;
    --preset) preset=${2:-} && shift "$(($# > 1 ? 2 : 1))" ;;
  esac
  [[ $preset =~ ^[[:alnum:]_-]+$ ]] || die "--preset needs a name: release, assertions, asan or tsan"
  rest=("$@")
}

cache_root=${XDG_CACHE_HOME:-~/.cache}/forebay

# once FOLDER INSTALLER ARGUMENT...: gives the installer an empty place, unless it has finished there before.
once() {
  [[ -f $1/installed && $(<"$1/installed") == "${*:2}" ]] && return
  say "installing in $1"
  rm -rf "$1"
  "$2" "$1" "${@:3}" >&2 || die "the installation in $1 failed"
  echo "${*:2}" >"$1/installed"
}

# install_environment FOLDER WHEEL...
install_environment() { python3 -m venv "$1" && "$1/bin/pip" install --quiet "${@:2}"; }

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# install_conda FOLDER PACKAGE...
install_conda() {
  "$(find_conda)" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}
