"""The tables that the plots of a fit draw."""
