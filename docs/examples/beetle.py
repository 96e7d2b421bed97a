"""The ground beetle analysis of Korhonen et al. (2025).

An argument names a folder that holds beetle.RData.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

from gllvm_py import datasets, gllvm

folder = sys.argv[1] if len(sys.argv) > 1 else None

# %% data
beetle = datasets.fetch_beetle(folder)
X = beetle.X.loc[:, "Texture":"Management"]
X = (X - X.mean()) / X.std()

# %% fits
fits = {
    (family, axes): gllvm(beetle.Y, X, family=family, num_lv_c=axes, method="VA")
    for family in ("poisson", "ZIP", "negative.binomial", "ZINB")
    for axes in (2, 3, 4)
}

# %% table
published = {
    ("poisson", 2): -53617.480,
    ("poisson", 3): -37289.083,
    ("poisson", 4): -26385.168,
    ("ZIP", 2): -34468.716,
    ("ZIP", 3): -24375.822,
    ("ZINB", 2): -8847.436,
    ("ZINB", 4): -8483.288,
}
rows = [
    (fit.df, fit.aicc, fit.bic, fit.llf, published.get(model))
    for model, fit in fits.items()
]
table = pd.DataFrame(
    rows, pd.MultiIndex.from_tuples(fits), ["df", "AICc", "BIC", "llf", "published"]
)
table["gain"] = table["llf"] - table["published"]
print(table.to_string(float_format="{:.2f}".format, na_rep=""))

# %% concurrent
fit = fits["ZINB", 2]
fit.ordiplot(ind_spp=15)

# %% partial
partial = gllvm(
    beetle.Y,
    X,
    formula="~ Canopyheight + Reprobiom",
    family="ZINB",
    num_lv_c=2,
    randomB="P",
    method="VA",
)
print(partial.summary(max_rows=4))
partial.ordiplot(ind_spp=15)

# %% canonical
partial.coefplot(block="LvXcoef")

# %% correlations
_, ax = plt.subplots(figsize=(10, 9))
partial.corrplot("environmental", ax=ax)

# %% end
