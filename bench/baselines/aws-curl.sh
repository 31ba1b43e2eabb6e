#!/bin/bash
# Tags this EC2 instance with its placement using four curl processes and nothing else.
# shellcheck disable=SC2154 # printf -v sets the variables
set -euo pipefail
imds=${AWS_EC2_METADATA_SERVICE_ENDPOINT:?is required}
imds=${imds%/}
api=${AWS_ENDPOINT_URL:?is required}

# Without -f, --retry would join an error body to the good one that follows it.
http() { curl -fsS --connect-timeout 2 --max-time 10 --retry 3 "$@"; }
token=$(http -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$imds/latest/api/token")
auth="X-aws-ec2-metadata-token: $token"
base=$imds/latest/meta-data

# One connection for six values. Each record is: body, 0x1f, status, 0x1e.
reply=$(http -H "$auth" -w $'\x1f%{http_code}\x1e' "$base/instance-id" \
  "$base"/placement/{availability-zone,availability-zone-id,region} \
  "$base/iam/security-credentials/" "$base/placement/group-name" 2>/dev/null) || true
for name in id zone zone_id region role group; do
  IFS=$'\x1f' read -r -d $'\x1e' value status
  case $name:$status in
    *:200) printf -v "$name" %s "$value" ;;
    group:404) group= ;; # not in a group
    *) echo "$name: HTTP $status" >&2; exit 1 ;;
  esac
done <<<"$reply"

creds=$(http -H "$auth" "$base/iam/security-credentials/$role")
field() { [[ $creds =~ \"$2\"\ *:\ *\"([^\"]+)\" ]] && printf -v "$1" %s "${BASH_REMATCH[1]}"; }
field key AccessKeyId
field secret SecretAccessKey
field sts_token Token

form=(-d "Action=CreateTags&Version=2016-11-15&ResourceId.1=$id")
n=0
for tag in "zone=$zone" "zone-id=$zone_id" "region=$region" ${group:+"placement-group=$group"}; do
  n=$((n + 1))
  form+=(-d "Tag.$n.Key=${tag%%=*}" --data-urlencode "Tag.$n.Value=${tag#*=}")
done

# Credentials travel on stdin so that they never show in the process list.
http -o /dev/null --aws-sigv4 "aws:amz:$region:ec2" "${form[@]}" -K - "${api%/}/" <<END
user = "$key:$secret"
header = "X-Amz-Security-Token: $sts_token"
END
