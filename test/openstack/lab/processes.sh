# shellcheck shell=bash
# Starts, awaits and stops the servers.

WAIT_SECONDS=300

# A pid file holds "PID START_TIME", so a recycled pid is never taken for ours.
identity() { # PID; prints nothing for a dead process
  { sed 's/.*) //' "/proc/$1/stat" || true; } 2>/dev/null |
    awk -v pid="$1" '$1 != "Z" { print pid, $20 }'
}

running() { # NAME
  local recorded
  recorded=$(cat "$DIR/run/$1.pid" 2>/dev/null) || return 1
  [[ -n $recorded && $(identity "${recorded% *}") == "$recorded" ]]
}

start() { # NAME COMMAND...; each service leads its own process group
  local name=$1
  running "$name" && return
  setsid "${@:2}" </dev/null >>"$DIR/log/$name.log" 2>&1 &
  identity $! >"$DIR/run/$name.pid"
  disown
}

stop() { # NAME SIGNAL; falls back to KILL after 30 s
  local name=$1 signal=$2 pid deadline=$((SECONDS + 30))
  if running "$name"; then
    read -r pid _ <"$DIR/run/$name.pid"
    kill "-$signal" -- "-$pid"
    while running "$name"; do
      ((SECONDS < deadline)) || kill -KILL -- "-$pid" || true
      sleep 0.1
    done
  fi
  rm -f "$DIR/run/$name.pid"
}

await() { # NAME CHECK...; gives up early if service NAME dies
  local name=$1 deadline=$((SECONDS + WAIT_SECONDS))
  while running "$name"; do
    "${@:2}" >/dev/null 2>&1 && return
    ((SECONDS < deadline)) || die "timed out in '$2', see $DIR/log/$name.log"
    sleep 1
  done
  die "$name is not running, see $DIR/log/$name.log"
}

listening() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

check_ports() { # before starting anything, so that a stranger's server is never used
  local pair
  for pair in "keystone:$KEYSTONE_PORT" "nova-api:$NOVA_PORT" "placement:$PLACEMENT_PORT" \
    "stub:$STUB_PORT" "mariadb:$DB_PORT" "rabbitmq:$AMQP_PORT" "epmd:$EPMD_PORT" "rabbitmq:$ERLANG_PORT"; do
    running "${pair%:*}" || ! listening "${pair#*:}" ||
      die "port ${pair#*:} is in use; free it, or use a new DIR with another OPENSTACK_LAB_PORT"
  done
}

start_wsgi() { start "$1" "${PYTHON[@]}" bin/run_wsgi.py "${@:2}"; } # NAME PORT MODULE FACTORY

start_mariadb() {
  local options=(--no-defaults "--datadir=$DIR/mariadb" "--user=$(id -un)" --skip-name-resolve
    --innodb-flush-log-at-trx-commit=0 --innodb-log-file-size=16M --debug-no-sync)
  [[ -d $DIR/mariadb/mysql ]] ||
    setup "${CLEAN[@]}" mariadb-install-db "${options[@]}" --force --skip-test-db
  start mariadb "${CLEAN[@]}" mariadbd "${options[@]}" --bind-address=127.0.0.1 \
    "--port=$DB_PORT" --socket=mariadb.sock "--init-file=$DIR/etc/init.sql"
  await mariadb "${CLEAN[@]}" mariadb --no-defaults -h 127.0.0.1 -P "$DB_PORT" \
    -u nova_cell1 "-p$PASSWORD" -e 'SELECT 1'
}

start_rabbitmq() {
  # Naming the node here skips RabbitMQ's own port test, which listens on 0.0.0.0.
  local erlang="-sname lab@localhost -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
  erlang+=" inet_dist_listen_min $ERLANG_PORT inet_dist_listen_max $ERLANG_PORT"
  start epmd "${CLEAN[@]}" epmd -address 127.0.0.1 -port "$EPMD_PORT"
  await epmd listening "$EPMD_PORT"
  # Not the rabbitmq-server on PATH: that wrapper switches to the system's user and folders.
  start rabbitmq "${CLEAN[@]}" "ERL_EPMD_PORT=$EPMD_PORT" \
    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=$erlang" \
    RABBITMQ_NODENAME=lab@localhost "RABBITMQ_DIST_PORT=$ERLANG_PORT" \
    RABBITMQ_SCHEDULER_BIND_TYPE=u RABBITMQ_LOGS=- "RABBITMQ_LOG_BASE=$DIR/log" \
    "RABBITMQ_CONFIG_FILE=$DIR/etc/rabbitmq.conf" "RABBITMQ_MNESIA_BASE=$DIR/rabbitmq" \
    "RABBITMQ_CONF_ENV_FILE=$DIR/etc/none" "RABBITMQ_ADVANCED_CONFIG_FILE=$DIR/etc/none.config" \
    "RABBITMQ_ENABLED_PLUGINS_FILE=$DIR/rabbitmq/plugins" /usr/lib/rabbitmq/bin/rabbitmq-server
}
