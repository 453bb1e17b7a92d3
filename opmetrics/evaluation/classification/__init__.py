"""Binary classification: each row is decided, and priced, on its own."""
