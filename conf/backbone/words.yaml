# The columns title, name and description. It needs no network.
kind: words
