"""The hosted registries that cannot keep what is live."""

from urllib.parse import urlsplit

_SCHEMES = ("databricks", "databricks-uc", "uc")
_DOMAINS = (".databricks.com", ".azuredatabricks.net", ".databricks.azure.cn")


def is_databricks(uri: str) -> bool:
    """Whether a tracking or registry URI is that of Databricks or of a Unity Catalog.

    >>> [is_databricks(uri) for uri in ("databricks-uc://dev", "https://a.cloud.databricks.com")]
    [True, True]
    >>> [is_databricks(uri) for uri in ("sqlite:///databricks.db", "https://databricks.example")]
    [False, False]
    """
    scheme = uri.partition(":")[0].lower()
    if scheme in ("http", "https"):
        return (urlsplit(uri).hostname or "").endswith(_DOMAINS)
    return scheme in _SCHEMES
