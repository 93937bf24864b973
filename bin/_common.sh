# shellcheck shell=bash
# Shared by the scripts in this directory.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/linkerd-test
export PATH=$PATH:/usr/sbin:/sbin
# One set of build settings, so that every script reuses the same compiled packages.
export CGO_ENABLED=0 GOFLAGS="${GOFLAGS:+$GOFLAGS }-trimpath -buildvcs=false -tags=grpcnotrace"

# Spares the compiler debug data, some inlining and most collections, at a cost that only a debugger or a benchmark would notice.
compile_quickly() {
  export GOGC=${GOGC:-400}
  GOFLAGS+=" -gcflags=all=-dwarf=false '-gcflags=k8s.io/api/...=-dwarf=false -l' '-gcflags=k8s.io/client-go/...=-dwarf=false -l'"
}

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# need TOOL puts the pinned version of a tool on PATH, from conda-forge if it is not there yet.
need() {
  local tool=$1 package=$1 version ask=--version
  case $tool in
    golangci-lint) version=2.12.2 ;;
    # Debian's build cannot discover pods.
    prometheus) version=2.34.0 ;;
    shellcheck) version=0.11.0 ;;
    helm) version=3.19.0 package=kubernetes-helm ask=version ;;
  esac
  has "$tool" && [[ $("$tool" "$ask" 2>&1) == *"$version"* ]] && return

  local prefix=$cache/$tool-$version
  if [[ ! -x $prefix/bin/$tool ]]; then
    if ! has micromamba; then
      has "$tool" || die "install $tool $version, or micromamba so that it can be installed for you"
      echo "using the $tool on PATH, which is not the pinned $version" >&2
      return
    fi
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$package=$version" >&2
  fi
  PATH=$prefix/bin:$PATH
}

# Installs the system packages that a node needs, where it can. Elsewhere the harness says what is missing.
install_node_packages() {
  [[ $EUID == 0 ]] && has apt-get || return 0
  local missing=() pair
  for pair in containerd:containerd runc:runc iptables:iptables ip:iproute2 conntrack:conntrack \
    /usr/lib/cni/bridge:containernetworking-plugins promtool:prometheus; do
    has "${pair%:*}" || missing+=("${pair#*:}")
  done
  has chromium-headless-shell || has google-chrome || missing+=(chromium-headless-shell fonts-inter fonts-dejavu-core)
  # Images hold no libraries, so BusyBox must be static.
  if ! has busybox || ldd "$(command -v busybox)" >/dev/null 2>&1; then missing+=(busybox-static); fi
  [[ ${#missing[@]} == 0 ]] && return
  echo "installing ${missing[*]}" >&2
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >&2
}

# step COMMAND... runs one of several checks. `finish` then fails if any of them did.
failed=()
step() {
  local started=$SECONDS
  echo "== $1"
  "$@" || failed+=("$1")
  echo "== $1 took $((SECONDS - started))s"
}

finish() { [[ ${#failed[@]} == 0 ]] || die "failed: ${failed[*]}"; }

# tool PACKAGE ARG... runs a main package of this module in the caller's directory.
tool() {
  local dir status=0
  dir=$(mktemp -d)
  go build -C "$root" -o "$dir/tool" "$1" && "$dir/tool" "${@:2}" || status=$?
  rm -r "$dir"
  return "$status"
}
