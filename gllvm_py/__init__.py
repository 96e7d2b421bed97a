"""Generalized linear latent variable models and Markov networks for community ecology."""
