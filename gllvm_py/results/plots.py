"""The plots of a fit."""

from gllvm_py.results.ordination import OrdinationResults
from gllvm_py.results.prediction import PredictionResults


class PlotResults(OrdinationResults, PredictionResults):
    pass
