"""Set-ups that are alike on every cloud but spelled differently on each."""

GROUP_STRATEGY = {"aws": "spread", "gcp": "spread", "azure": "proximity"}


def join_group(machine, name="web"):
    cloud = machine.cloud
    if cloud.provider == "aws":
        machine.group = cloud.add_group(name, "spread").name
    elif cloud.provider == "gcp":
        machine.policies = [cloud.add_policy(name, "spread").name]
    else:
        machine.proximity_group = name
    return machine


def leave_group(machine):
    field = {"aws": "group", "gcp": "policies", "azure": "proximity_group"}[machine.cloud.provider]
    setattr(machine, field, [] if field == "policies" else None)


def move(machine):
    machine.zone = machine.cloud.sample_zones[1]


def with_resolver(agent):
    """Makes the root look like a machine that runs systemd-resolved."""
    agent.write("run/systemd/resolve/stub-resolv.conf", "nameserver 127.0.0.53\n")
    (agent.root / "etc").mkdir(exist_ok=True)
    (agent.root / "etc/resolv.conf").symlink_to("../run/systemd/resolve/stub-resolv.conf")
    return agent


def dns_servers(agent):
    """The servers that zonetag gave to systemd-resolved."""
    files = (agent.root / "run/systemd/resolved.conf.d").glob("*.conf")
    lines = [line for file in files for line in file.read_text().splitlines()]
    return [server for line in lines if line.startswith("DNS=") for server in line[4:].split()]


def with_own_mounts(set_up, path, command):
    """Wraps `command` in a mount namespace where the shell line `set_up` has run, `path` as $0."""
    return ["unshare", "--mount", "sh", "-c", f'{set_up} && exec "$@"', path, *command]
