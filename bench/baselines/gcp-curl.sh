#!/bin/bash
# Sets this GCE instance's placement labels and zone network tag with curl and jq.
set -euo pipefail
md=http://${GCE_METADATA_HOST:?is required}/computeMetadata/v1/instance
api=${CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE:?is required}

http() { curl -sS --connect-timeout 2 --max-time 10 --retry 3 "$@"; }
reply=$(http -f --fail-early -H 'Metadata-Flavor: Google' -w '\n' \
  "$md/zone" "$md/name" "$md/service-accounts/default/token")
{ read -r path; read -r name; read -r token; } <<<"$reply" # path: projects/NUMBER/zones/ZONE
token=$(jq -er .access_token <<<"$token")
zone=${path##*/}
base=${api%/}/$path
call() { http -H @<(echo "Authorization: Bearer $token") -H 'Content-Type: application/json' "$@"; }

for _ in 1 2 3; do
  # Both calls replace the whole set, so merge, and leave out what is already right.
  changes=$(call -f "$base/instances/$name" | jq -r --arg zone "$zone" '
    (.labels // {}) as $old
    | ($old + {zone: $zone, region: ($zone | sub("-[^-]+$"; ""))}
       + (.resourcePolicies[0] | if . then {"placement-group": split("/")[-1]} else {} end)) as $new
    | (select($new != $old) | "setLabels \({labels: $new, labelFingerprint} | tojson)"),
      (.tags | select((.items // []) | index("zone-" + $zone) | not)
       | "setTags \({items: (.items + ["zone-" + $zone]), fingerprint} | tojson)")')
  [[ $changes ]] || exit 0

  # Start both operations before waiting for either.
  stale='' ops=()
  while read -r verb body; do
    status=0
    reply=$(call -f -w '\n%{http_code}' -d "$body" "$base/instances/$name/$verb") || status=$?
    if [[ ${reply##*$'\n'} == 412 ]]; then stale=1; continue; fi
    ((status == 0)) || exit "$status"
    ops+=("$(jq -er .name <<<"${reply%$'\n'*}")")
  done <<<"$changes"

  for op in "${ops[@]}"; do
    state=
    until [[ $state == DONE ]]; do
      state=$(call -f --max-time 130 -d '' "$base/operations/$op/wait" |
        jq -er 'if .error then error(.error | tojson) else .status end')
    done
  done
  [[ $stale ]] || exit 0
done
echo "fingerprint still stale after three attempts" >&2
exit 1
