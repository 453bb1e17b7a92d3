"""User names and passwords as awkward as people's own. Each part of a password has a mark."""

from hypothesis import strategies as st

MARK = "zq9x"
USERS = ["me", "me@corp", "first.last@corp.example", "CORP\\me", "svc+ml", "müller"]
_GLUE = [*"@/:?#&;=% '\"\\[],+", "%40", "://", "::", "?a=", "é"]

users = st.sampled_from(USERS)
passwords = st.builds(
    lambda start, glue: start + "".join(f"{MARK}{each}" for each in glue) + MARK,
    st.sampled_from(["", "12/", "5432", "@", "/", " "]),
    st.lists(st.sampled_from(_GLUE), max_size=4),
)
