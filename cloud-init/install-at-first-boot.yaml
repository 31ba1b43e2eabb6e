#cloud-config
# For a stock image with systemd and curl. Set `url` to your copy of the deb or rpm, and
# `sha256` to its checksum from SHA256SUMS. A file with another checksum is not installed.

# To configure the host as well as tag the instance:
#write_files:
#  - path: /etc/zonetag/config.toml
#    content: |
#      [zones.eu-west-1a]
#      dns = ["10.10.1.2"]

runcmd:
  - - sh
    - -euc
    - |
      url='https://packages.example/zonetag_VERSION_amd64.deb'
      sha256='CHECKSUM'

      folder=$(mktemp -d)
      trap 'rm -rf "$folder"' EXIT
      # A signed URL has a query after the file's name.
      package=$folder/$(basename "${url%%\?*}")
      curl --fail --silent --show-error --location --globoff --max-time 120 \
        --retry 8 --retry-connrefused --output "$package" "$url"
      if ! echo "$sha256  $package" | sha256sum --check --strict --status; then
        echo "zonetag: not installed: the checksum of ${package##*/} is not $sha256" >&2
        exit 1
      fi

      # Both keep a config that is there already.
      case $package in
        *.rpm) rpm --upgrade --replacepkgs "$package" ;;
        *) DEBIAN_FRONTEND=noninteractive apt-get install --yes -o DPkg::Lock::Timeout=300 \
             -o Dpkg::Options::=--force-confold "$package" ;;
      esac
      # Without --no-block, cloud-init would wait for as long as the cloud's API is down.
      systemctl enable --now --no-block zonetag.service
