"""Binary classification, in which each row is decided and priced on its own."""
