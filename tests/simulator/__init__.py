"""Simulated clouds for tests, the demo and the benchmark. Standard library only.

    with Aws(tls=True) as aws:
        machine = aws.launch(zone="eu-west-1b", tags={"owner": "ops"})
        aws.inject(faults.Reset(), "CreateTags", times=2)
        ...  # run a client against machine.metadata_url and aws.api_url, trusting aws.ca_file
        machine.tags, aws.log.names("api")

The servers run on a background thread. The model is plain data, to read and change at any time.
"""

from . import faults
from .aws import Aws
from .azure import Azure
from .cloud import PLANTED_SECRET, Cloud, Disk, Identity, Machine
from .gcp import Gcp
from .openstack import OpenStack
from .proxy import Proxy
from .vsphere import Vsphere

__all__ = [
    "PLANTED_SECRET",
    "Aws",
    "Azure",
    "Cloud",
    "Disk",
    "Gcp",
    "Identity",
    "Machine",
    "OpenStack",
    "Proxy",
    "Vsphere",
    "faults",
]
