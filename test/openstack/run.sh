#!/usr/bin/env bash
# run.sh COMMAND...  runs a command beside a new OpenStack lab, whose folder is in
#                    SEXTON_TEST_OPENSTACK, and takes the lab down however it ends.
# run.sh             only installs the lab's packages.
set -euo pipefail

lab=$(dirname "$(realpath "$0")")/lab.sh
"$lab" install
(($#)) || exit 0

# Two runs on one machine should not meet.
export OPENSTACK_LAB_PORT=${OPENSTACK_LAB_PORT:-$((22008 + $$ % 1000 * 8))}
dir=$(mktemp -d -t sexton-openstack-XXXXXX)

# The watchdog takes the lab down when its input closes, which even kill -9 does.
# shellcheck disable=SC2016
exec 3> >(exec setsid bash -c 'cat; "$0" down "$1"; rm -rf "$1"' "$lab" "$dir")
watchdog=$!
trap 'exec 3>&-; wait "$watchdog"' EXIT

if ! "$lab" up "$dir" 3>&-; then
  tail -n 15 "$dir"/log/*.log >&2
  exit 1
fi
SEXTON_TEST_OPENSTACK=$dir "$@" 3>&-
