"""The search for the file to ship. It starts no work: it reads findings and names goals, like any policy."""
