"""Finds the Secrets that are credentials."""

from urllib.parse import quote

import click

from sandboxrun import Client
from sandboxrun.common.constants import HEADERS_ANNOTATION, HOSTS_ANNOTATION, Object
from sandboxrun.common.hosts import split_list

WITHOUT_VALUES = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


def secret_path(client: Client, name: str = "") -> str:
    return f"/api/v1/namespaces/{client.namespace}/secrets/{quote(name, safe='')}".rstrip("/")


def _marks(secret: Object, annotation: str) -> list[str]:
    return split_list(secret.get("metadata", {}).get("annotations", {}).get(annotation, ""))


def list_credentials(client: Client) -> list[Object]:
    """Each has a name, hosts and headers."""
    pages = client.request_pages(secret_path(client), accept=WITHOUT_VALUES)
    return [
        {"name": each["metadata"]["name"], "hosts": hosts, "headers": _marks(each, HEADERS_ANNOTATION)}
        for page in pages
        for each in page["items"] or []
        if (hosts := _marks(each, HOSTS_ANNOTATION))
    ]


def find_credential(client: Client, name: str) -> str:
    """Returns the UID of its Secret."""
    if not _marks(stored := client.request("GET", secret_path(client, name)), HOSTS_ANNOTATION):
        raise click.ClickException(f"The Secret {name} is no credential, so it stays. kubectl can delete it.")
    return str(stored["metadata"]["uid"])
