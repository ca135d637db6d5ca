# The figures that tests/analysis/test_trials.py compares with. Needs survival, cmprsk,
# riskRegression and jsonlite.
#
#   Rscript tests/references/competing.R > tests/references/competing.json
#
# mgus2 (Kyle et al., 2002): progression is cause 1, and death before it cause 2.

suppressMessages({
  library(survival)
  library(cmprsk)
  library(prodlim)
  library(riskRegression)
})

HORIZONS <- c(60, 120, 240)
mgus <- transform(
  survival::mgus2,
  time = ifelse(pstat == 1, ptime, futime), status = ifelse(pstat == 1, 1, 2 * death)
)

curves <- timepoints(cuminc(mgus$time, mgus$status, mgus$sex), HORIZONS)
incidence <- function(cause) {
  rows <- paste(c("F", "M"), cause)
  list(estimate = c(t(curves$est[rows, ])), std_error = sqrt(c(t(curves$var[rows, ]))))
}

# Men against women at equal ages, by augmented inverse weighting.
adjusted <- function(cause) {
  fit <- ate(
    event = CSC(Hist(time, status) ~ sex + age, data = mgus),
    treatment = glm(sex ~ age, family = binomial, data = mgus),
    censor = coxph(Surv(time, status == 0) ~ sex + age, data = mgus, x = TRUE),
    data = mgus, times = HORIZONS, cause = cause, estimator = "AIPTW", verbose = FALSE
  )
  list(estimate = fit$diffRisk$estimate, std_error = fit$diffRisk$se)
}

packages <- c("cmprsk", "riskRegression")
figures <- list(
  versions = sapply(packages, function(name) packageDescription(name)$Version, simplify = FALSE),
  horizons = HORIZONS,
  cuminc = list(response = incidence(1), competing = incidence(2)),
  ate = list(response = adjusted(1), competing = adjusted(2))
)
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = I(6), pretty = TRUE), "\n", sep = "")
