"""Summary tables and Wald inference, shared by every kind of result."""
