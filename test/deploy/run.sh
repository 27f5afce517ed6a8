#!/bin/sh
# run.sh [COMMAND...]: run the command with helm, docker-compose, actionlint, prometheus,
# promtool and bwrap on PATH, installing those that are missing. With no command, only install.
set -eu

tools=${XDG_CACHE_HOME:-$HOME/.cache}/sexton/deploy-tools
export PATH="$PATH:$tools/bin"

have() {
  for program; do
    command -v "$program" >/dev/null || return 1
  done
}

if ! have helm docker-compose actionlint; then
  if ! have micromamba; then
    echo "Put helm, docker-compose and actionlint on PATH, or micromamba to install them from conda-forge." >&2
    exit 1
  fi
  echo "Installing helm, docker-compose and actionlint into $tools. This happens once." >&2
  rm -rf "$tools"
  micromamba create -y -q -p "$tools" -c conda-forge kubernetes-helm docker-compose actionlint >&2
fi

if ! have prometheus promtool bwrap; then
  if ! have apt-get || [ "$(id -u)" != 0 ]; then
    echo "Put prometheus, promtool and bwrap on PATH. Debian has them in prometheus and bubblewrap." >&2
    exit 1
  fi
  echo "Installing Debian's prometheus and bubblewrap." >&2
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends prometheus bubblewrap >&2
fi

[ $# = 0 ] || exec "$@"
