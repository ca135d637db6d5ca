# The figures that tests/studies/test_entry.py and test_visits.py compare with. Needs survival, boot,
# KMsurv and jsonlite.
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

# KMsurv's bcdeter, and a table whose visits are scattered.
turnbull <- function(table, times) {
  table$lower[table$lower == 0] <- NA
  rates(survfit(Surv(lower, upper, type = "interval2") ~ arm, table), times)
}
data(bcdeter, package = "KMsurv")
bcdeter$arm <- bcdeter$treat
k <- 1:600
scattered <- data.frame(arm = k %% 2, delay = qweibull((k * 0.618034) %% 1, 1.3, 40))
gap <- 9 + 12 * scattered$arm + (k * 0.414214) %% 1 * 10
scattered$lower <- gap * pmin(floor(scattered$delay / gap), floor(80 / gap))
scattered$upper <- ifelse(scattered$lower + gap > 80, NA, scattered$lower + gap)

# Finkelstein's model is a complementary log-log regression where all have the same visits.
periods <- data.frame(arm = scattered$arm, delay = scattered$delay * (1 + scattered$arm / 2))
periods <- transform(periods, time = pmin(ceiling(delay / 20), 4), event = delay <= 80)
long <- survSplit(Surv(time, event) ~ arm, periods, cut = 1:3)
grouped <- coef(summary(glm(event ~ factor(time) + arm, binomial("cloglog"), long)))["arm", ]

figures <- list(
  versions = list(R = as.character(getRversion()), survival = packageDescription("survival")$Version),
  channing = channing,
  mgus = competing,
  bcdeter = turnbull(bcdeter, c(10, 15, 20, 26, 30, 36, 42)),
  scattered = turnbull(scattered, c(25, 30, 45, 60)),
  grouped = list(log_ratio = grouped[[1]], std_error = grouped[[2]])
)
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = I(7), na = "null", matrix = "columnmajor"), "\n", sep = "")
