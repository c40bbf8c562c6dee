"""The search for near-duplicates, on grey thumbnails, with no model.

`shortlist` finds pictures with a similar layout of edges, `framing` estimates how each would lie on the
query, and `align` registers the best ones and compares their detail. `lookalikes` takes off what all the
parts of one template share. `search` puts them together.

Padding is cut off first, and a picture whose filled corners show a turn is turned back. A pair's similarity
is the correlation of its aligned detail. It is a copy above 0.9, if it also fits far better than pictures
that merely look like the query.
"""
