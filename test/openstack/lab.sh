#!/usr/bin/env bash
# A throw-away OpenStack control plane on 127.0.0.1, from Debian 12 packages.
#
#   lab.sh install [PACKAGE...]      install the packages that are missing, and these too
#   lab.sh up DIR                    install, initialise and start
#   lab.sh down DIR                  stop everything; state is kept
#   lab.sh add-host DIR NAME [NODE]  start or restart a nova-compute; NAME is its
#                                    service host, NODE its hypervisor_hostname
#   lab.sh stop-host DIR NAME        stop that nova-compute; its records stay
#
# Real: Keystone, Placement, nova-api/-conductor/-scheduler/-compute (fake virt
# driver), MariaDB, RabbitMQ. Stubbed: Glance (one image), Neutron (no networks).
# Credentials are written to DIR/clouds.yaml (cloud "lab") and DIR/openrc.
# `up` starts no compute hosts, not even those added before a `down`.
#
# OPENSTACK_LAB_PORT is the first of 8 consecutive ports (default 22000). A DIR keeps
# the value it had at its first `up`.
set -euo pipefail

HERE=$(dirname "$(realpath "$0")")
for part in install config processes initialise; do
  # shellcheck source=/dev/null
  . "$HERE/lab/$part.sh"
done

log() { echo "openstack-lab: $*" >&2; }
die() { log "$*"; exit 1; }
usage() { sed -n '4,9s/^# *//p' "$0" >&2; exit 2; }

cmd_up() {
  local port=${OPENSTACK_LAB_PORT:-22000} nova_init name
  [[ $port =~ ^[1-9][0-9]{3,4}$ ]] || die "OPENSTACK_LAB_PORT is not a usable port: $port"
  [[ $DIR =~ ^[A-Za-z0-9/._+@-]+$ ]] || die "DIR goes into config files unquoted; use a plainer path"
  mkdir -p "$DIR"/{bin,etc,log,run,nova/instances,rabbitmq}
  install_packages
  umask 077
  [[ -f $DIR/lab.env ]] || printf 'BASE_PORT=%s\nPASSWORD=%s\n' "$port" \
    "$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')" >"$DIR/lab.env"
  load_settings
  write_service_config
  write_client_config

  check_ports
  start_rabbitmq
  start_mariadb
  once init_nova &
  nova_init=$!
  once init_keystone
  start_wsgi keystone "$KEYSTONE_PORT" keystone.server.wsgi initialize_public_application
  once init_placement
  start_wsgi placement "$PLACEMENT_PORT" placement.wsgi init_application
  start_wsgi stub "$STUB_PORT" lab_stub create
  await keystone login
  once init_catalog
  wait "$nova_init"
  await placement http "$PLACEMENT"
  await rabbitmq listening "$AMQP_PORT"

  start nova-api "${PYTHON[@]}" bin/run_nova.py api-os-compute --config-file etc/nova.conf
  for name in conductor scheduler; do
    start "nova-$name" "${PYTHON[@]}" bin/run_nova.py "$name" --config-file etc/nova.conf
  done
  await nova-api api "$NOVA/flavors"
  await nova-conductor service_up nova-conductor controller
  await nova-scheduler service_up nova-scheduler controller
  once init_flavor
  log "up: keystone $KEYSTONE, nova $NOVA, placement $PLACEMENT"
}

cmd_down() {
  local file name
  # The Python services keep nothing of their own, and Nova is slow to stop politely.
  for file in "$DIR"/run/compute-*.pid; do stop "$(basename "$file" .pid)" KILL; done
  for name in nova-api nova-scheduler nova-conductor stub placement keystone; do stop "$name" KILL; done
  for name in rabbitmq epmd mariadb; do stop "$name" TERM; done
}

check_name() { [[ $1 =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]] || die "not a host name: $1"; }

cmd_add_host() {
  local name=$1 node=${2:-} conf=etc/compute-$1.conf since
  check_name "$name"
  load_settings
  running nova-api || die "the lab is down; run up first"
  [[ -n $node ]] || node=$(cat "$DIR/etc/compute-$name.node" 2>/dev/null || echo "$name")
  check_name "$node"
  echo "$node" >"$DIR/etc/compute-$name.node"
  printf '[DEFAULT]\nhost = %s\n' "$name" >"$DIR/$conf"

  login
  since=$(date -u +%FT%T)
  start "compute-$name" "${CLEAN[@]}" EVENTLET_NO_GREENDNS=yes "LAB_NODE=$node" python3 -W ignore \
    bin/run_nova.py compute --config-file etc/nova-common.conf --config-file "$conf"
  # Heartbeats begin once the node and its provider are registered and RPC is served.
  await "compute-$name" holds "$NOVA/os-services?binary=nova-compute&host=$name" \
    "any(.services[]; .updated_at > \"$since\")"
  # The scheduler maps a new host to its cell, and only then does Nova show the node.
  await "compute-$name" holds "$NOVA/os-hypervisors" "any(.hypervisors[]; .hypervisor_hostname == \"$node\")"
  log "host $name is up as hypervisor $node"
}

cmd_stop_host() {
  check_name "$1"
  [[ -f $DIR/etc/compute-$1.conf ]] || die "no such host: $1"
  stop "compute-$1" KILL
}

DIR=$(realpath -m -- "${2:-.}")
case ${1:-}:$# in
install:*) install_packages "${@:2}" ;;
up:2) cmd_up ;;
down:2) cmd_down ;;
add-host:3 | add-host:4) cmd_add_host "${@:3}" ;;
stop-host:3) cmd_stop_host "$3" ;;
*) usage ;;
esac
