#cloud-config
# For an image that has the zonetag package installed.

# To give the config here and not in the image:
#write_files:
#  - path: /etc/zonetag/config.toml
#    content: |
#      [zones.eu-west-1a]
#      dns = ["10.10.1.2"]

# runcmd runs once per instance; the enabled unit runs at every later boot.
# Without --no-block, cloud-init would wait for as long as the cloud's API is down.
runcmd:
  - [systemctl, enable, --now, --no-block, zonetag.service]
