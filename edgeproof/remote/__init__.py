"""Runs a device's stages on a board over ssh.

On the workstation, `rig` turns each call into a request and `link` carries it. On the board, `supervisor`
keeps the link and the files, `libraries` installs what is missing, and `worker` does the work with
`runtimes.rig`. The board imports this file before it has any library.
"""
