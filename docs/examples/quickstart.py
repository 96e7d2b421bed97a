"""Fit a model to 35 oribatid mites in 70 soil cores, and report it."""

from gllvm_py import datasets, gllvm

mite = datasets.load_mite()
fit = gllvm(
    mite.Y, mite.X, formula="~ WatrCont + Topo", family="negative.binomial", num_lv=2
)
print(fit.summary(max_rows=6))
print(fit.varPartitioning())
fit.ordiplot(biplot=True).figure.savefig("ordination.png")
