"""The terms of the linear predictor. Each owns its parameters, their labels, and its part in prediction."""
