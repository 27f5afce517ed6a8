# shellcheck shell=bash
# The ports, and the files that the services and their clients read.

REGION=RegionOne

load_settings() {
  [[ -f $DIR/lab.env ]] || die "$DIR is not a lab; run up first"
  # shellcheck source=/dev/null
  . "$DIR/lab.env" # BASE_PORT, PASSWORD
  KEYSTONE_PORT=$BASE_PORT NOVA_PORT=$((BASE_PORT + 1)) PLACEMENT_PORT=$((BASE_PORT + 2))
  STUB_PORT=$((BASE_PORT + 3)) DB_PORT=$((BASE_PORT + 4)) AMQP_PORT=$((BASE_PORT + 5))
  EPMD_PORT=$((BASE_PORT + 6)) ERLANG_PORT=$((BASE_PORT + 7))
  KEYSTONE=http://127.0.0.1:$KEYSTONE_PORT/v3
  NOVA=http://127.0.0.1:$NOVA_PORT/v2.1
  PLACEMENT=http://127.0.0.1:$PLACEMENT_PORT
  STUB=http://127.0.0.1:$STUB_PORT
  # An empty environment keeps the caller's proxies, OS_* and PYTHON* out of the services.
  CLEAN=(env -i -C "$DIR" PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 "HOME=$DIR")
  PYTHON=("${CLEAN[@]}" EVENTLET_NO_GREENDNS=yes "OS_KEYSTONE_CONFIG_DIR=$DIR/etc"
    "OS_PLACEMENT_CONFIG_DIR=$DIR/etc" python3 -W ignore)
}

db_url() { echo "mysql+pymysql://$1:$PASSWORD@127.0.0.1:$DB_PORT/$1?charset=utf8"; }

admin_auth() {
  cat <<EOF
auth_type = password
auth_url = $KEYSTONE
username = admin
password = $PASSWORD
project_name = admin
user_domain_id = default
project_domain_id = default
region_name = $REGION
EOF
}

write_service_config() {
  cat >"$DIR/etc/keystone.conf" <<EOF
[database]
connection = $(db_url keystone)
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = $DIR/fernet
[fernet_receipts]
key_repository = $DIR/fernet
[credential]
key_repository = $DIR/fernet
EOF

  cat >"$DIR/etc/placement.conf" <<EOF
[placement_database]
connection = $(db_url placement)
[keystone_authtoken]
www_authenticate_uri = $KEYSTONE
$(admin_auth)
EOF

  cat >"$DIR/etc/nova-common.conf" <<EOF
[DEFAULT]
host = controller
my_ip = 127.0.0.1
state_path = $DIR/nova
transport_url = rabbit://lab:$PASSWORD@127.0.0.1:$AMQP_PORT/
enabled_apis = osapi_compute
osapi_compute_listen = 127.0.0.1
osapi_compute_listen_port = $NOVA_PORT
osapi_compute_workers = 1
compute_driver = fake.FakeDriver
# The fake driver forgets its servers on restart; do not power them off for that.
sync_power_state_interval = -1
# Shorter than the defaults (10, 60, 60 and 60 s), so that tests wait less.
report_interval = 3
service_down_time = 20
update_resources_interval = 10
rpc_response_timeout = 30
periodic_fuzzy_delay = 0
[wsgi]
api_paste_config = $DIR/etc/api-paste.ini
[conductor]
workers = 1
[scheduler]
workers = 1
discover_hosts_in_cells_interval = 2
[quota]
driver = nova.quota.NoopQuotaDriver
[vnc]
enabled = false
[oslo_concurrency]
lock_path = $DIR/nova
[oslo_messaging_notifications]
driver = noop
[keystone_authtoken]
www_authenticate_uri = $KEYSTONE
$(admin_auth)
[placement]
$(admin_auth)
[neutron]
endpoint_override = $STUB
$(admin_auth)
[glance]
endpoint_override = $STUB
[cinder]
endpoint_template = $STUB/no-cinder
EOF

  # Only the control plane may know the databases; nova-compute must not.
  cat "$DIR/etc/nova-common.conf" - >"$DIR/etc/nova.conf" <<EOF
[api_database]
connection = $(db_url nova_api)
[database]
connection = $(db_url nova_cell1)
EOF

  cp "$HERE/lab/api-paste.ini" "$DIR/etc"
  cp "$HERE"/lab/*.py "$DIR/bin"

  cat >"$DIR/etc/rabbitmq.conf" <<EOF
listeners.tcp.1 = 127.0.0.1:$AMQP_PORT
default_user = lab
default_pass = $PASSWORD
EOF

  local db
  for db in keystone placement nova_api nova_cell0 nova_cell1; do
    echo "CREATE DATABASE IF NOT EXISTS $db CHARACTER SET utf8;"
    echo "GRANT ALL ON $db.* TO $db@'127.0.0.1' IDENTIFIED BY '$PASSWORD';"
  done >"$DIR/etc/init.sql"
}

write_client_config() {
  cat >"$DIR/clouds.yaml" <<EOF
clouds:
  lab:
    region_name: $REGION
    identity_api_version: 3
    auth:
      auth_url: $KEYSTONE
      username: admin
      password: "$PASSWORD"
      project_name: admin
      user_domain_name: Default
      project_domain_name: Default
EOF
  cat >"$DIR/openrc" <<EOF
export OS_AUTH_URL=$KEYSTONE
export OS_IDENTITY_API_VERSION=3
export OS_REGION_NAME=$REGION
export OS_USERNAME=admin
export OS_PASSWORD=$PASSWORD
export OS_PROJECT_NAME=admin
export OS_USER_DOMAIN_NAME=Default
export OS_PROJECT_DOMAIN_NAME=Default
export LAB_NOVA_URL=$NOVA
export LAB_PLACEMENT_URL=$PLACEMENT
EOF
}
