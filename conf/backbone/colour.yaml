# A histogram of the product's colours. It needs no network.
kind: colour
