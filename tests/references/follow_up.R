# The figures that tests/studies/test_entry.py and test_visits.py compare with. Needs survival, boot
# and jsonlite.
#
#   Rscript tests/references/follow_up.R > tests/references/follow_up.json

library(survival)

ratio <- function(fit) {
  limits <- summary(fit)$conf.int
  list(estimate = I(limits[, 1]), lower = I(limits[, 3]), upper = I(limits[, 4]))
}

rates <- function(curves, times) {
  found <- summary(curves, times = times, extend = TRUE)
  list(times = times, estimate = 1 - found$surv, std_error = found$std.err)
}

residents <- subset(boot::channing, exit > entry)
older <- subset(residents, exit > 816)
older$entry <- pmax(older$entry, 816)
deaths <- Surv(entry, exit, cens) ~ sex
curves <- survfit(deaths, older)
ages <- c(850, 900, 960, 1020, 1080)
medians <- summary(curves)$table
channing <- list(
  everyone = rates(survfit(deaths, residents), ages),
  older = rates(curves, ages),
  at_risk = sapply(split(older, older$sex), function(arm) {
    sapply(ages, function(age) sum(arm$entry < age & age <= arm$exit))
  }),
  medians = list(
    estimate = medians[, "median"], lower = medians[, "0.95LCL"], upper = medians[, "0.95UCL"]
  ),
  hazard_ratio = ratio(coxph(deaths, older)),
  p_proportional = cox.zph(coxph(deaths, older))$table[1, "p"],
  weighted = ratio(coxph(deaths, older, weights = entry %% 3 + 1, cluster = seq_along(entry))),
  log_rank = coxph(deaths, older, ties = "exact")$score
)

# Progression or death by age, in months.
mgus <- within(mgus2, {
  entry <- 12 * age
  exit <- entry + ptime
  state <- factor(ifelse(pstat == 1, 1, 2 * death), 0:2)
})
mgus <- subset(mgus, exit > 720)
mgus$entry <- pmax(mgus$entry, 720)
incidence <- summary(
  survfit(Surv(entry, exit, state) ~ sex, mgus, id = id),
  times = c(840, 960)
)
competing <- list(
  times = c(840, 960), estimate = incidence$pstate[, 2], std_error = incidence$std.err[, 2],
  competing_estimate = incidence$pstate[, 3]
)

figures <- list(
  versions = list(R = as.character(getRversion()), survival = packageDescription("survival")$Version),
  channing = channing,
  mgus = competing
)
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = I(7), na = "null", matrix = "columnmajor"), "\n", sep = "")
