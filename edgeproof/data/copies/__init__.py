"""The search for near-duplicates, on grey thumbnails, with no model.

`shortlist` finds pictures with a similar layout of edges, `framing` estimates how each would lie on the
query, and `align` registers the best ones and compares their detail. `lookalikes` takes off what all the
parts of one template share. `search` puts them together.
"""
