"""What an error from boto3 means to the user, and whether waiting can help."""

from botocore import exceptions as boto

from fedwright.common.errors import FedwrightError, InputError
from fedwright.storage.base import Reason

_REFUSED = {
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "InvalidToken",
    "InvalidTokenId",
    "InvalidClientTokenId",
    "TokenRefreshRequired",
}
_FULL = {"QuotaExceeded", "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "InsufficientStorage"}
_WRONG_REGION = {"AuthorizationHeaderMalformed", "PermanentRedirect", "IllegalLocationConstraintException"}
_DAMAGED_ON_THE_WAY = {"BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch", "RequestTimeout"}


def can_pass(error: FedwrightError) -> bool:
    """Whether the same request may work later."""
    return error.reason == Reason.UNREACHABLE


def explain(error: boto.BotoCoreError | boto.ClientError, what: str, endpoint: str) -> FedwrightError:
    """`what` is the action that failed, such as "cannot write s3://models/x"."""
    if isinstance(error, boto.ClientError):
        return _explain_answer(error, what, endpoint)
    if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
        return InputError(
            f"{what}: there are no credentials; name a Secret in storage.secretName or an account with a cloud role in "
            "server.serviceAccountName, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            reason=Reason.CREDENTIALS_MISSING,
        )
    if isinstance(error, boto.SSLError) and (explained := _explain_tls(str(error), what, endpoint)):
        return explained
    if isinstance(error, boto.ParamValidationError):
        return InputError(f"{what}: that is not a bucket's name; correct the URL", reason=Reason.INVALID)
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError | boto.IncompleteReadError):
        return FedwrightError(
            f"{what}: {endpoint} does not answer; check AWS_ENDPOINT_URL, that the store is up, and that the network "
            "lets this machine reach it",
            reason=Reason.UNREACHABLE,
        )
    return FedwrightError(f"{what}: {error}; check the storage settings", reason=Reason.FAILED)


def _explain_tls(detail: str, what: str, endpoint: str) -> FedwrightError | None:
    """None for a connection that merely broke."""
    if "doesn't match" in detail or "mismatch" in detail:
        fault = "is made out to another host; put a name that it lists in AWS_ENDPOINT_URL"
    elif "certificate has expired" in detail or "not yet valid" in detail:
        fault = "has expired or is not valid yet; renew it, or correct this machine's clock"
    elif "CERTIFICATE_VERIFY_FAILED" in detail:
        fault = "is not trusted; put its certificate authority in the storage Secret as ca.crt"
    elif "[X509" in detail or "PEM lib" in detail:
        fault = "cannot be checked, because ca.crt holds no certificate; save it in PEM format"
    elif any(code in detail for code in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "record layer failure")):
        return InputError(f"{what}: {endpoint} does not speak TLS; check its port and scheme", reason=Reason.INVALID)
    else:
        return None
    return InputError(f"{what}: the certificate of {endpoint} {fault}", reason=Reason.UNTRUSTED)


def _explain_answer(error: boto.ClientError, what: str, endpoint: str) -> FedwrightError:
    code = error.response.get("Error", {}).get("Code", "")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    if error.operation_name == "AssumeRoleWithWebIdentity" and status < 500 and code != "Throttling":
        return InputError(
            f"{what}: the cloud refuses the workload identity ({code}); let the role trust the account that "
            "server.serviceAccountName names",
            reason=Reason.CREDENTIALS_REFUSED,
        )
    if code in _REFUSED or status == 401:
        return InputError(
            f"{what}: {endpoint} refuses the credentials ({code}); correct AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or renew AWS_SESSION_TOKEN",
            reason=Reason.CREDENTIALS_REFUSED,
        )
    if code == "NoSuchBucket":
        return InputError(
            f"{what}: {endpoint} has no such bucket; create it, or correct the URL", reason=Reason.BUCKET_MISSING
        )
    if code in _FULL or status == 507:
        return FedwrightError(
            f"{what}: the store is full ({code}); free some space, or raise the bucket's quota", reason=Reason.FULL
        )
    if code in _WRONG_REGION:
        return InputError(f"{what}: the bucket is in another region; set AWS_REGION", reason=Reason.INVALID)
    if code == "RequestTimeTooSkewed":
        return FedwrightError(f"{what}: the clocks here and at {endpoint} differ; correct them", reason=Reason.FAILED)
    if status == 403:
        return InputError(
            f"{what}: {endpoint} denies access ({code}); check the bucket's name, and let these credentials put, get, "
            "list and delete its objects",
            reason=Reason.DENIED,
        )
    if (status >= 500 and status != 501) or status in (408, 429) or code in _DAMAGED_ON_THE_WAY:
        return FedwrightError(
            f"{what}: {endpoint} is out of service ({code}); check the store's health and free space",
            reason=Reason.UNREACHABLE,
        )
    return FedwrightError(
        f"{what}: {endpoint} answers {code}; check that AWS_ENDPOINT_URL has the scheme and port of the store's S3 API",
        reason=Reason.FAILED,
    )
