"""From the bytes of files to declarations and problems.

`selection` says which files of a `layout` are read. For each, `text` decodes it, `syntax` makes
nodes, `recognition` tells what each document is, `values` and `scalars` give it its values, and
`shape`, `metadata` and `rules` check them. `files` runs those steps and `findings` adds them up.
"""
