# The figures that tests/studies/test_hazards.py compares with. Needs survival and jsonlite.
#
#   Rscript tests/references/hazards.R > tests/references/hazards.json

library(survival)

study <- function(table, arm, time, event, ...) {
  data.frame(arm = factor(table[[arm]]), time = table[[time]], event = event, ...)
}

recurrence <- subset(colon, etype == 1)
randomised <- subset(pbc, !is.na(trt))
trials <- list(
  colon = study(recurrence, "rx", "time", recurrence$status, stratum = recurrence$node4),
  veteran = study(veteran, "trt", "time", veteran$status, stratum = veteran$celltype),
  pbc = study(randomised, "trt", "time", randomised$status == 2, stratum = randomised$stage)
)

ratios <- function(fit) {
  limits <- summary(fit)$conf.int
  table <- summary(fit)$coefficients
  list(
    estimate = I(limits[, 1]), lower = I(limits[, 3]), upper = I(limits[, 4]),
    p_value = I(table[, ncol(table)])
  )
}

compared <- function(formula, table) {
  environment(formula) <- environment()
  fit <- coxph(formula, table)
  arms <- levels(table$arm)
  pairs <- sapply(arms[-1], function(other) {
    survdiff(formula, droplevels(table[table$arm %in% c(arms[1], other), ]))$chisq
  })
  drift <- cox.zph(fit, terms = FALSE, global = FALSE)$table[, "p"]
  list(
    hazard_ratio = c(ratios(fit), list(p_proportional = I(drift))),
    log_rank = I(c(pairs, if (length(arms) > 2) survdiff(formula, table)$chisq))
  )
}

described <- function(table) {
  curves <- survfit(Surv(time, event) ~ arm, table)
  medians <- summary(curves)$table
  list(
    arms = levels(table$arm),
    plain = compared(Surv(time, event) ~ arm, table),
    stratified = compared(Surv(time, event) ~ arm + strata(stratum), table),
    medians = list(
      estimate = medians[, "median"], lower = medians[, "0.95LCL"], upper = medians[, "0.95UCL"]
    ),
    at_risk = summary(curves, times = c(0, 100, 1000), extend = TRUE)$n.risk
  )
}

figures <- list(
  versions = list(R = as.character(getRversion()), survival = packageDescription("survival")$Version),
  trials = lapply(trials, described),
  transplant = ratios(coxph(Surv(time, status == 1) ~ trt, randomised)),
  weighted = ratios(coxph(Surv(time, status) ~ rx, recurrence, weights = age, robust = TRUE)),
  clustered = ratios(coxph(Surv(futime, status) ~ trt, retinopathy, cluster = id))
)
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = I(7), na = "null"), "\n", sep = "")
