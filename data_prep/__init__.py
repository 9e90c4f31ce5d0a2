"""Raw files to a Catalog. Nothing here imports compat_lit."""
