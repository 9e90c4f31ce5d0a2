"""Which items may stand together in a look, whatever a model says of them."""
