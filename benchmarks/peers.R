# One timed fit with standard errors, from one start: Rscript peers.R FOLDER PACKAGE CALL
# FOLDER holds y.csv and X.csv. Prints the CPU seconds and the log-likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[2], character.only = TRUE))
read <- function(name) read.csv(file.path(arguments[1], name), row.names = 1, stringsAsFactors = TRUE)
y <- as.matrix(read("y.csv"))
X <- read("X.csv")
long <- data.frame(count = c(y), site = factor(c(row(y))), species = factor(c(col(y))))
set.seed(1)
used <- system.time(fit <- suppressWarnings(eval(parse(text = arguments[3]))))
cat("\n", used[["user.self"]] + used[["sys.self"]], as.numeric(logLik(fit)), "\n")
