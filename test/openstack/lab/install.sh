# shellcheck shell=bash
# Installs what is missing with apt, which needs root. The packages' own services are
# not started, but a systemd machine would start them at its next boot.

PACKAGES=(python3-keystone python3-nova python3-placement rabbitmq-server
  mariadb-server-core mariadb-client-core curl jq)

install_packages() (
  # Two installations at once would take the policy file from under each other.
  exec 9<"$HERE/lab/install.sh"
  flock 9
  local missing=() package policy=/usr/sbin/policy-rc.d verdict=0 output
  for package in "${PACKAGES[@]}" "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || die "root is needed to install: ${missing[*]}"

  if [[ ! -e $policy ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod 755 "$policy"
  fi
  "$policy" rabbitmq-server start || verdict=$?
  ((verdict == 101)) || die "$policy lets services start; install these yourself: ${missing[*]}"

  log "installing ${missing[*]}"
  export DEBIAN_FRONTEND=noninteractive
  output=$(apt-get update 2>&1 || true
    apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
      -o Dpkg::Options::=--force-unsafe-io "${missing[@]}" 2>&1) ||
    die "apt failed: $(tail -n 20 <<<"$output")"
)
