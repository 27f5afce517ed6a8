# shellcheck shell=bash
# Fills the databases and the catalog.

http() { curl -q -sS --fail-with-body --noproxy '*' -m 60 -H 'Content-Type: application/json' "$@"; }

login() {
  TOKEN=$(jq -n --arg password "$PASSWORD" '{name: "admin", domain: {id: "default"}} as $admin |
    {auth: {identity: {methods: ["password"], password: {user: ($admin + {$password})}},
            scope: {project: $admin}}}' |
    http -d @- -o /dev/null -w '%header{x-subject-token}' "$KEYSTONE/auth/tokens")
}

api() { # URL [BODY]; needs a login
  http -H "X-Auth-Token: $TOKEN" -H 'OpenStack-API-Version: compute 2.74' "$1" ${2:+-d "$2"}
}

holds() { api "$1" | jq -e "$2" >/dev/null; } # URL JQ_CONDITION

service_up() { holds "$NOVA/os-services?binary=$1&host=$2" 'any(.services[]; .state == "up")'; }

setup() { "$@" >>"$DIR/log/setup.log" 2>&1 || die "a setup step failed, see $DIR/log/setup.log"; }
keystone_manage() { "${PYTHON[@]}" /usr/bin/keystone-manage --config-file etc/keystone.conf "$@"; }
nova_manage() { "${PYTHON[@]}" bin/run_nova.py manage --config-file etc/nova.conf "$@"; }

once() { # FUNCTION; skipped after it has succeeded in this DIR
  [[ -e $DIR/run/$1.done ]] && return
  "$1"
  touch "$DIR/run/$1.done"
}

init_keystone() {
  setup keystone_manage db_sync
  setup keystone_manage fernet_setup --keystone-user "$(id -un)" --keystone-group "$(id -gn)"
  setup keystone_manage bootstrap --bootstrap-password "$PASSWORD" --bootstrap-region-id "$REGION" \
    --bootstrap-public-url "$KEYSTONE" --bootstrap-internal-url "$KEYSTONE"
}

init_placement() {
  setup "${PYTHON[@]}" /usr/bin/placement-manage --config-file etc/placement.conf db sync
}

init_nova() {
  setup nova_manage api_db sync
  setup nova_manage cell_v2 map_cell0 --database_connection "$(db_url nova_cell0)"
  setup create_cell
  setup nova_manage db sync
}

create_cell() { nova_manage cell_v2 create_cell --name cell1 || (($? == 2)); } # 2: it exists

register() { # TYPE NAME URL
  local id interface
  holds "$KEYSTONE/services?type=$1" '.services[0]' ||
    api "$KEYSTONE/services" '{"service": {"type": "'"$1"'", "name": "'"$2"'"}}' >/dev/null
  id=$(api "$KEYSTONE/services?type=$1" | jq -r '.services[0].id')
  for interface in public internal; do
    holds "$KEYSTONE/endpoints?service_id=$id&interface=$interface" '.endpoints[0]' ||
      api "$KEYSTONE/endpoints" "$(jq -n --arg service_id "$id" --arg interface "$interface" \
        --arg url "$3" --arg region_id "$REGION" \
        '{endpoint: {$service_id, $interface, $url, $region_id}}')" >/dev/null
  done
}

init_catalog() {
  register compute nova "$NOVA"
  register placement placement "$PLACEMENT"
}

init_flavor() {
  holds "$NOVA/flavors" 'any(.flavors[]; .id == "lab")' || api "$NOVA/flavors" \
    '{"flavor": {"id": "lab", "name": "lab", "vcpus": 1, "ram": 64, "disk": 1}}' >/dev/null
}
