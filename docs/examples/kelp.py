"""The kelp forest analyses of Korhonen et al. (2025).

An argument names a folder that holds kelpforest.RData.
"""

import sys

import numpy as np

from gllvm_py import datasets, gllvm, taxonomy_tree

folder = sys.argv[1] if len(sys.argv) > 1 else None

# %% data
kelp = datasets.fetch_kelpforest(folder)
X = kelp.X.astype({"YEAR": int, "TRANSECT": int}).astype({"TRANSECT": "category"})
measured = {"fronds": np.log1p(X["KELP_FRONDS"]), "rocky": X["PERCENT_ROCKY"]}
for name, values in measured.items():
    X[name] = (values - values.mean()) / values.std()

common = (kelp.Y > 0).sum() >= 10
invertebrate = kelp.TR["GROUP"] == "INVERT"
rare = kelp.Y.loc[:, invertebrate & ~common].sum(axis=1)
Y = kelp.Y.loc[:, invertebrate & common].assign(rare=rare)
cover = {
    "family": "orderedBeta",
    "link": "logit",
    "method": "EVA",
    "disp_formula": "~ 1",
}

# %% nested
nested = gllvm(
    Y,
    X,
    formula="~ fronds + rocky",
    num_lv=0,
    row_eff="~ (1|SITE/TRANSECT) + corAR1(1|YEAR)",
    **cover,
)
interval = ["estimate", "lower", "upper"]
print(nested.summary_frame().loc[["sigma", "rho_row"], interval].round(2))
nested.randomCoefplot()

# %% temporal
fit = gllvm(
    Y,
    X,
    formula="~ fronds + rocky",
    num_lv=2,
    row_eff="~ SITE/TRANSECT",
    lvCor="~ corAR1(1|YEAR)",
    **cover,
)
print(fit)
print(fit.coef("rho_lv", errors=True)[interval].round(3))
fit.randomCoefplot("lvCor")

# %% partition
shares = fit.varPartitioning({"Latent variables": ["LV1", "LV2"]})
print(shares)
shares.plot()

# %% spelling
labelled = X.assign(STRANSECT=X["SITE"].astype(str) + X["TRANSECT"].astype(str))
print(fit.update(X=labelled, row_eff="~ STRANSECT"))

# %% fourth
kept = common & (kelp.TR["GROUP"] != "PLANT")
traits = gllvm(
    kelp.Y.loc[:, kept],
    X,
    kelp.TR,
    formula="~ fronds + rocky + (fronds + rocky):GROUP",
    randomX="~ fronds + rocky",
    beta0com=True,
    num_lv=0,
    **cover | {"disp_formula": "~ GROUP"},
)
print(traits)
print(traits.coef("B", errors=True).droplevel("species").round(3).to_string())

# %% phylogeny
seen = kelp.Y.loc[:, invertebrate & common]
related = gllvm(
    seen,
    X,
    formula="~ (0 + fronds + rocky|1)",
    colMat=taxonomy_tree(kelp.TR.loc[seen.columns]),
    colMat_rho_struct="term",
    num_lv=0,
    row_eff="~ (1|SITE/TRANSECT) + factor(YEAR)",
    **cover,
)
print(related)
print(related.summary_frame().loc[["B", "sigmaB", "rho_sp"], interval].round(3))
related.phyloplot()

# %% end
