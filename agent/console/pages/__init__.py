"""A file for each page, with its `ROUTES`. `console/server.py` lists them."""
