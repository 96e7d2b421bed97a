# Writes the CSV files in this folder from the R packages vegan and ade4: Rscript export.R
data(mite, mite.env, mite.xy, dune, dune.env, varespec, varechem, BCI, BCI.env, sipoo, sipoo.map, package = "vegan")
data(aravo, package = "ade4")

utm <- c("UTM.EW", "UTM.NS")
sets <- list(
  mite = list(Y = mite, X = mite.env, coords = mite.xy),
  dune = list(Y = dune, X = dune.env),
  varespec = list(Y = varespec, X = varechem),
  bci = list(Y = BCI, X = BCI.env[setdiff(names(BCI.env), utm)], coords = BCI.env[utm]),
  sipoo = list(Y = sipoo, X = sipoo.map["area"], coords = sipoo.map[c("E", "N")]),
  aravo = list(Y = aravo$spe, X = aravo$env, TR = aravo$traits)
)
for (name in names(sets)) {
  dir.create(name, showWarnings = FALSE)
  for (part in names(sets[[name]])) {
    table <- sets[[name]][[part]]
    write.csv(table, file.path(name, paste0(part, ".csv")), quote = FALSE)
  }
}
