import pytest

from opmetrics.errors import redact


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        (
            "at postgresql+psycopg://app:p@ss/w0rd@db/x failed",
            "at postgresql+psycopg://app:***@db/x failed",
        ),
        ("https://ghp_token@host/repo", "https://***@host/repo"),
        ("s3://b/k?X-Amz-Signature=abc&part=1", "s3://b/k?X-Amz-Signature=***&part=1"),
        ("https://h/x?a=1&access_token=abc", "https://h/x?a=1&access_token=***"),
        ("abfs://container@account/x", "abfs://container@account/x"),
        ("models:/inspection@champion", "models:/inspection@champion"),
        ("http://127.0.0.1:5000/api?name=m@champion", "http://127.0.0.1:5000/api?name=m@champion"),
    ],
)
def test_secrets_in_uris_are_hidden_and_nothing_else(text, safe):
    assert redact(text) == safe
