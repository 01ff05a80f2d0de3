"""Damages files a little, as transfers and careless edits do."""

from hypothesis import strategies as st

_INSERTS = st.sampled_from(
    [b'"', b"[", b"{}", b"-", b"9" * 30, b"\n", b",", b"\0", b"null", b"1e999", b"\xff"]
)


@st.composite
def mutated(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        stop = start + draw(st.sampled_from([0, 1, 1, 4, 30, len(content)]))
        content = content[:start] + draw(st.binary(max_size=2) | _INSERTS) + content[stop:]
    return content
