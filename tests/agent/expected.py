"""What the contract says of a machine in each cloud's first two sample zones, written out."""

# Read and write calls, and the permissions behind them.
READ = {"aws": "DescribeTags", "gcp": "instances.get", "azure": "VirtualMachines_Get"}
WRITE = {"aws": "CreateTags", "gcp": "instances.setLabels", "azure": "Tags_UpdateAtScope"}
WRITE_PERMISSION = {
    "aws": "ec2:CreateTags",
    "gcp": "compute.instances.setLabels",
    "azure": "Microsoft.Resources/tags/write",
}

_PLACES = {
    "eu-west-1a": ("eu-west-1", "euw1-az2"),
    "eu-west-1b": ("eu-west-1", "euw1-az3"),
    "us-central1-a": ("us-central1", None),
    "us-central1-b": ("us-central1", None),
    "centralus-1": ("centralus", "centralus-az3"),
    "centralus-2": ("centralus", "centralus-az1"),
}


def topology(machine, prefix="topology-"):
    """The tags of a machine that is in no group."""
    region, zone_id = _PLACES[machine.zone]
    facts = {"region": region, "zone": machine.zone, "zone-id": zone_id}
    if machine.cloud.provider == "azure":
        facts |= {"fault-domain": "0", "update-domain": "0"}
    return {prefix + name: value for name, value in facts.items() if value}


def extras(machine):
    """The machine's tags other than those of its placement."""
    return {key: value for key, value in machine.tags.items() if key not in topology(machine)}


def network_tags(machine):
    return [f"topology-region-{machine.region}", f"topology-zone-{machine.zone}"]
