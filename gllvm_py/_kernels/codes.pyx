"""Names that Python and the cell kernel share; they are declared in codes.pxd."""
