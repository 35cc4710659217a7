"""The one certificate authority. It lives in the operator's namespace, where experiments' users need no access."""

import base64

from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.kube import Kube
from fedwright.transport.certificates import Credentials, create_authority


def load_authority(kube: Kube, config: Config) -> Credentials:
    """Made on the first start, and not by the chart, so that rendering is deterministic and no release holds a key."""
    secret = kube.get_or_create(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/tls",
            "metadata": {"name": config.authority_secret, "namespace": config.namespace},
            "immutable": True,
            "data": {name: base64.b64encode(pem).decode() for name, pem in create_authority().files().items()},
        }
    )
    return Credentials.from_files({name: base64.b64decode(text) for name, text in secret["data"].items()})
