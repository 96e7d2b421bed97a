include "contractions.pyx"
