"""ECR, CodeCommit and EKS, as the IAM role that a ServiceAccount may assume."""

from base64 import b64decode, urlsafe_b64encode
from datetime import UTC, datetime
from urllib.parse import urlencode
from xml.etree import ElementTree

import orjson

from forestay.api.clouds import match_cluster, match_host
from forestay.api.reasons import Reason
from forestay.api.urls import Location
from forestay.delivery.clouds.exchange import Exchange
from forestay.delivery.clouds.grants import ClusterLogin, SourceLogin
from forestay.delivery.clouds.signature import Signer
from forestay.delivery.failures import Retryable

_ROLE = "eks.amazonaws.com/role-arn"
_STS_VERSION = "2011-06-15"
_SIGNATURE_SECONDS = 15 * 60  # for how long CodeCommit and EKS take one, whatever it says itself
_GET_ECR_TOKEN = {
    "content-type": "application/x-amz-json-1.1",
    "x-amz-target": "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken",
}


async def source_login(exchange: Exchange, location: Location) -> SourceLogin:
    named = match_host("aws", location)
    assert named
    signer = await assume_role(exchange, named["region"])
    if location.scheme == "https":
        login = f"{signer.key_id}%{signer.session_token}", signer.git_password(location.host, location.path)
        return SourceLogin(signer.now.timestamp() + _SIGNATURE_SECONDS, login)
    host = host_of("api.ecr", signer.region)
    headers = signer.headers("ecr", "POST", host, "/", _GET_ECR_TOKEN, b"{}")
    [data, *_] = orjson.loads(await exchange.send("POST", f"https://{host}/", headers, b"{}"))[
        "authorizationData"
    ]
    user, password = b64decode(data["authorizationToken"]).decode().split(":", 1)
    return SourceLogin(float(data["expiresAt"]), (user, exchange.secret(password)))


async def cluster_login(exchange: Exchange, resource: str) -> ClusterLogin:
    named = match_cluster("aws", resource)
    assert named
    signer = await assume_role(exchange, named["region"])
    host, path = host_of("eks", signer.region), f"/clusters/{named['name']}"
    headers = signer.headers("eks", "GET", host, path, {}, b"")
    cluster = orjson.loads(await exchange.send("GET", f"https://{host}{path}", headers, b""))["cluster"]
    if cluster["arn"] != resource:  # EKS looks the name up in the role's own account
        message = f"the role of {exchange.account} must be in the cluster's account, {named['account']}"
        raise Retryable(Reason.AUTHENTICATION_FAILED, message)
    question = {"Action": "GetCallerIdentity", "Version": _STS_VERSION}
    url = signer.url("sts", host_of("sts", signer.region), question, {"x-k8s-aws-id": named["name"]})
    return ClusterLogin(
        signer.now.timestamp() + _SIGNATURE_SECONDS,
        cluster["endpoint"],
        b64decode(cluster["certificateAuthority"]["data"]),
        "k8s-aws-v1." + urlsafe_b64encode(url.encode()).decode().rstrip("="),
    )


async def assume_role(exchange: Exchange, region: str) -> Signer:
    account = exchange.account
    form = {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": _STS_VERSION,
        "RoleArn": account.setting(_ROLE, r"arn:aws[-a-z]*:iam::[0-9]{12}:role/[!-~]+", "an IAM role's ARN"),
        "RoleSessionName": f"forestay.{account.namespace}.{account.name}"[:64],
        "WebIdentityToken": await exchange.assertion("sts.amazonaws.com"),
    }
    return _signer_in(await exchange.post_form(f"https://{host_of('sts', region)}/", form), exchange, region)


async def assume_further_role(exchange: Exchange, signer: Signer, role: str) -> Signer:
    form = {"Action": "AssumeRole", "Version": _STS_VERSION, "RoleArn": role, "RoleSessionName": "forestay"}
    host, body = host_of("sts", signer.region), urlencode(form).encode()
    given = {"content-type": "application/x-www-form-urlencoded"}
    headers = signer.headers("sts", "POST", host, "/", given, body)
    return _signer_in(await exchange.send("POST", f"https://{host}/", headers, body), exchange, signer.region)


def _signer_in(document: bytes, exchange: Exchange, region: str) -> Signer:
    answer = ElementTree.fromstring(document)
    key_id, secret, session_token = (
        exchange.secret(answer.findtext(f".//{{*}}Credentials/{{*}}{name}", "").strip())
        for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")
    )
    return Signer(key_id, secret, session_token, region, datetime.now(UTC))


def host_of(service: str, region: str) -> str:
    return f"{service}.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
