"""The default endpoints, as values. Under --root the agent names them and contacts none."""

import pytest

from simulator import Aws, Proxy

FIPS = {"AWS_USE_FIPS_ENDPOINT": "true"}
DUAL_STACK = {"AWS_USE_DUALSTACK_ENDPOINT": "true"}


@pytest.fixture
def run_without_api(install, start):
    """Any API call that did go out would reach only this proxy, which refuses it."""

    def run(machine, env=None):
        proxy = start(Proxy(status=502))
        result = install(machine).run(api=False, env={"HTTPS_PROXY": proxy.url, **(env or {})})
        assert proxy.log == []
        return result

    return run


def urls_in(result):
    return {word.strip(".,;:()/") for word in result.output.split() if "://" in word}


@pytest.mark.parametrize(
    ("zone", "env", "host"),
    [
        ("eu-west-1a", {}, "ec2.eu-west-1.amazonaws.com"),
        ("us-east-1-wl1-bos-wlz-1", {}, "ec2.us-east-1.amazonaws.com"),
        ("cn-north-1a", {}, "ec2.cn-north-1.amazonaws.com.cn"),
        ("us-gov-west-1a", {}, "ec2.us-gov-west-1.amazonaws.com"),
        ("eusc-de-east-1a", {}, "ec2.eusc-de-east-1.amazonaws.eu"),
        ("us-east-1a", FIPS, "ec2-fips.us-east-1.amazonaws.com"),
        ("us-gov-west-1a", FIPS, "ec2.us-gov-west-1.amazonaws.com"),
        ("eu-west-1a", DUAL_STACK, "ec2.eu-west-1.api.aws"),
        ("cn-north-1a", DUAL_STACK, "ec2.cn-north-1.api.amazonwebservices.com.cn"),
        ("us-east-1a", FIPS | DUAL_STACK, "ec2-fips.us-east-1.api.aws"),
    ],
)
def test_ec2(aws, run_without_api, zone, env, host):
    assert f"https://{host}" in urls_in(run_without_api(aws.launch(zone=zone), env).expect(0))


def test_aws_can_be_told_to_ignore_configured_endpoints(aws, run_without_api):
    env = {"AWS_ENDPOINT_URL": aws.api_url, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}
    run_without_api(aws.launch(), env).expect(0, "https://ec2.eu-west-1.amazonaws.com")
    assert aws.log.of("api") == []


@pytest.mark.parametrize(
    ("universe", "host"),
    [(None, "googleapis.com"), ("", "googleapis.com"), ("s3nsapis.fr", "s3nsapis.fr")],
)
def test_compute_engine(gcp, run_without_api, universe, host):
    gcp.universe = universe
    assert f"https://compute.{host}" in urls_in(run_without_api(gcp.launch()).expect(0))


@pytest.mark.parametrize(
    ("environment", "host"),
    [
        ("AzurePublicCloud", "management.azure.com"),
        ("AzureUSGovernmentCloud", "management.usgovcloudapi.net"),
        ("AZURECHINACLOUD", "management.chinacloudapi.cn"),
    ],
)
def test_resource_manager(azure, run_without_api, environment, host):
    azure.environment = environment
    assert f"https://{host}" in urls_in(run_without_api(azure.launch()).expect(0))


def test_an_unknown_azure_cloud_needs_an_endpoint(azure, run_without_api):
    azure.environment = "AzureStack"
    run_without_api(azure.launch()).expect(2, "AzureStack", "--api-url")


def test_an_instance_with_ipv6_alone_takes_the_dual_stack_endpoint(start, run_without_api):
    result = run_without_api(start(Aws(host="::1")).launch()).expect(0)
    assert "https://ec2.eu-west-1.api.aws" in urls_in(result)


@pytest.mark.parametrize(
    ("provider", "mode", "addresses"),
    [
        ("aws", "", ["169.254.169.254", "[fd00:ec2::254]"]),
        ("aws", "IPv4", ["169.254.169.254"]),
        ("aws", "IPv6", ["[fd00:ec2::254]"]),
        ("gcp", "", ["169.254.169.254", "[fd20:ce::254]"]),
        ("azure", "", ["169.254.169.254"]),
    ],
)
def test_metadata_is_at_literal_addresses(install, provider, mode, addresses):
    env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE": mode}
    result = install().run("--provider", provider, env=env).expect(69, "--metadata-url")
    assert urls_in(result) == {f"http://{address}" for address in addresses}
