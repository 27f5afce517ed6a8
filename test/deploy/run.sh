#!/bin/sh
# run.sh [COMMAND...]: run the command with helm, docker-compose, prometheus and
# promtool on PATH, installing those that are missing. With no command, only install.
set -eu

tools=${XDG_CACHE_HOME:-$HOME/.cache}/sexton/deploy-tools
export PATH="$PATH:$tools/bin"

have() {
  for program; do
    command -v "$program" >/dev/null || return 1
  done
}

if ! have helm docker-compose; then
  if ! have micromamba; then
    echo "Put helm and docker-compose on PATH, or micromamba to install them from conda-forge." >&2
    exit 1
  fi
  echo "Installing helm and docker-compose into $tools. This happens once." >&2
  rm -rf "$tools"
  micromamba create -y -q -p "$tools" -c conda-forge kubernetes-helm docker-compose >&2
fi

if ! have prometheus promtool; then
  if ! have apt-get || [ "$(id -u)" != 0 ]; then
    echo "Put prometheus and promtool on PATH. Debian has both in the package prometheus." >&2
    exit 1
  fi
  echo "Installing Debian's prometheus." >&2
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends prometheus >&2
fi

[ $# = 0 ] || exec "$@"
