# Records glmmTMB's Laplace fits to vegan's mites, for test_recorded.py:
#   Rscript tests/reference/mixed_models.R > tests/reference/mixed_models.csv
library(glmmTMB)
data(mite, mite.env, mite.xy, package = "vegan")
sites <- data.frame(mite.env, core = factor(seq_len(70)), water = mite.env$WatrCont / 100, one = 1)
sites$band <- factor(floor(mite.xy$y / 0.5))
sites$place <- numFactor(mite.xy$x, mite.xy$y)
long <- data.frame(sites[rep(1:70, 12), ], species = factor(rep(names(mite)[1:12], each = 70)), y = unlist(mite[1:12]))

record <- function(model, terms, family, own, data = long) {
  fit <- glmmTMB(update(terms, y ~ 0 + species + .), data, family)
  stopifnot(fit$sdr$pdHess)
  slope <- summary(fit)$coefficients$cond["water", ]
  values <- c(llf = logLik(fit), df = attr(logLik(fit), "df"), slope = slope[[1]], error = slope[[2]])
  values <- c(values, own(VarCorr(fit)$cond, getME(fit, "theta")))
  data.frame(model, quantity = names(values), value = signif(values, 9))
}
sds <- function(covariance) unname(attr(covariance, "stddev"))
correlation <- function(covariance) attr(covariance, "correlation")[1, 2]
nested <- function(v, theta) c(sigma = c(sds(v$band), sds(v$`core:band`)))
slopes <- function(v, theta) c(sigma = sds(v$band), sigmaijr = correlation(v$band))
series <- function(v, theta) c(sigma = sds(v$one)[1], rho_row = correlation(v$one))
space <- function(v, theta) c(sigma = exp(theta[[1]]), range_row = exp(theta[[2]]))
species <- function(v, theta) c(sigmaB = sds(v$species))

cat(sprintf("# glmmTMB %s under R %s\n", packageVersion("glmmTMB"), getRversion()))
write.csv(rbind(
  record("nested", ~ water + (1 | band / core), poisson, nested),
  record("nested, binary", ~ water + (1 | band / core), binomial("probit"), nested, transform(long, y = y > 0)),
  record("random slope", ~ water + (water | band), poisson, slopes),
  record("AR1", ~ water + ar1(0 + band | one), poisson, series),
  record("AR1, overdispersed", ~ water + ar1(0 + band | one), nbinom2, series),
  record("exponential", ~ water + exp(0 + place | one), poisson, space),
  record("species slopes", ~ water + (0 + water | species), poisson, species)
), row.names = FALSE)
