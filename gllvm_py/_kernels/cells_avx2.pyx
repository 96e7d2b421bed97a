include "cells.pyx"
