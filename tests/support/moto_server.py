"""moto's server, with an operator and two roles, checking every signature and action."""

import contextlib
import json
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from typing import Any

import boto3

from . import process

REGION = "eu-west-1"


def policy(*actions: str, **fields: Any) -> str:
    statement = {"Effect": "Allow", "Action": actions, **(fields or {"Resource": "*"})}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


class Moto:
    def __init__(self, url: str) -> None:
        self.url = url
        iam = self.client("iam", "setup", "setup")
        iam.create_user(UserName="operator")
        iam.put_user_policy(UserName="operator", PolicyName="all", PolicyDocument=policy("*"))
        self.key = iam.create_access_key(UserName="operator")["AccessKey"]
        self.ec2 = self.client("ec2", self.key["AccessKeyId"], self.key["SecretAccessKey"])
        self.roles = {
            "tagger": self.assume_role(iam, "tagger", "ec2:*Tags", "ec2:Describe*"),
            "reader": self.assume_role(iam, "reader", "ec2:Describe*"),
        }
        # From here on moto checks every request's signature and action.
        headers = {"Content-Type": "text/plain"}
        urllib.request.urlopen(urllib.request.Request(f"{url}/moto-api/reset-auth", b"0", headers))

    def client(self, service: str, access_key: str, secret_key: str) -> Any:
        session = boto3.Session(access_key, secret_key, region_name=REGION)
        return session.client(service, endpoint_url=self.url)

    def assume_role(self, iam: Any, name: str, *actions: str) -> dict[str, Any]:
        trust = policy("sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"})
        role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]
        iam.put_role_policy(RoleName=name, PolicyName=name, PolicyDocument=policy(*actions))
        sts = self.client("sts", "setup", "setup")
        return sts.assume_role(RoleArn=role["Arn"], RoleSessionName=name)["Credentials"]

    def tags(self, resource: str) -> dict[str, str]:
        filters = [{"Name": "resource-id", "Values": [resource]}]
        return {tag["Key"]: tag["Value"] for tag in self.ec2.describe_tags(Filters=filters)["Tags"]}

    def select(self, key: str, value: str) -> set[str]:
        reply = self.ec2.describe_instances(Filters=[{"Name": f"tag:{key}", "Values": [value]}])
        return {i["InstanceId"] for found in reply["Reservations"] for i in found["Instances"]}


@contextlib.contextmanager
def started() -> Iterator[Moto]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    environment = process.clean_environment({"MOTO_EC2_LOAD_DEFAULT_AMIS": "false"})
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None, "moto did not start"
                time.sleep(0.2)
            yield Moto(f"http://127.0.0.1:{port}")
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
