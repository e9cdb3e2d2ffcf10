"""The ways in which a product's launch can take in its neighbours."""
