"""What follows from a fit: errors, predictions, residuals, tests and the variance partition."""
