# The figures that tests/test_real_studies.py compares with. Needs survival, grf and jsonlite.
#
#   Rscript tests/references/recipe.R ../shared/data > tests/references/figures.json
#
# Every figure is about responding, so a rate is 1 - S and an effect is a difference in 1 - S.

library(survival)
library(grf)

folder <- commandArgs(trailingOnly = TRUE)
if (length(folder) != 1) stop("Give the folder that holds the studies.")

SEED <- 1

read <- function(file) read.csv(file.path(folder, file), na.strings = "")
words <- function(text) strsplit(text, " ")[[1]]
stacked <- function(items, rows) do.call(rbind, lapply(items, rows))

timed <- function(table, arm, time, event) {
  list(table = table, arm = table[[arm]], time = table[[time]], event = table[[event]])
}

dated <- function(table, arm, start, response, cutoff) {
  response <- as.Date(table[[response]])
  table$responded <- !is.na(response) & response <= cutoff
  table$days <- as.numeric(pmin(response, cutoff, na.rm = TRUE) - as.Date(table[[start]]))
  timed(table[table$days >= 0, ], arm, "days", "responded")
}

# A column for each level of a text feature. Missing numbers stay missing, which grf allows.
design <- function(table, features) {
  frame <- model.frame(~., table[features], na.action = na.pass)
  levels <- lapply(Filter(is.character, frame), function(x) contrasts(factor(x), FALSE))
  model.matrix(~., frame, contrasts.arg = if (length(levels)) levels)[, -1]
}

# Rates with Greenwood's standard errors, and the mean time without a response up to each horizon.
kaplan_meier <- function(study, horizons) {
  stacked(sort(unique(study$arm), method = "radix"), function(arm) {
    own <- study$arm == arm
    fit <- survfit(Surv(study$time[own], study$event[own]) ~ 1)
    stacked(horizons, function(horizon) {
      at <- summary(fit, times = horizon, rmean = horizon)
      data.frame(
        arm, horizon,
        rate = 1 - at$surv,
        std_error = at$std.err,
        restricted_mean = at$table[["rmean"]],
        restricted_mean_std_error = at$table[["se(rmean)"]]
      )
    })
  })
}

survival_forest <- function(study, control, arm, horizon, features) {
  own <- study$arm %in% c(control, arm)
  forest <- causal_survival_forest(
    design(study$table[own, ], words(features)),
    study$time[own], as.numeric(study$arm[own] == arm), study$event[own],
    target = "survival.probability", horizon = horizon, num.threads = 1, seed = SEED
  )
  effect <- average_treatment_effect(forest)
  list(
    features = words(features), arm = arm, horizon = horizon,
    estimate = -effect[["estimate"]], std_error = effect[["std.err"]]
  )
}

forest <- function(table, treatment, control, arms, outcome, features, trees = 2000) {
  effects <- stacked(arms, function(arm) {
    pair <- table[table[[treatment]] %in% c(control, arm), ]
    y <- pair[[outcome]]
    treated <- pair[[treatment]] == arm
    effect <- average_treatment_effect(causal_forest(
      design(pair, words(features)), y, as.numeric(treated),
      num.trees = trees, num.threads = 1, seed = SEED
    ))
    data.frame(
      arm,
      estimate = effect[["estimate"]],
      std_error = effect[["std.err"]],
      raw_difference = mean(y[treated]) - mean(y[!treated])
    )
  })
  list(features = words(features), effects = effects)
}

colon <- timed(read("colon.csv"), "rx", "recur_days", "recur")
rotterdam <- timed(read("rotterdam.csv"), "hormon", "dtime", "death")
# Nobody without positive nodes had hormones, so grf's average over the whole cohort is NaN.
with_nodes <- timed(subset(rotterdam$table, nodes > 0), "hormon", "dtime", "death")
rossi <- timed(read("rossi.csv"), "fin", "week", "arrest")
aids <- timed(read("aids_actg320.csv"), "tx", "time", "event")
e1684 <- timed(read("e1684.csv"), "TRT", "FAILTIME", "FAILCENS")
smoking <- timed(read("smoking_cessation.csv"), "grp", "ttr", "relapse")
udca <- read("udca.csv")
udca <- dated(udca, "trt", "entry.dt", "worsen.dt", as.Date(udca$last.dt))
# A spell of 52 weeks had not ended when the record did.
pennsylvania <- transform(read("pennsylvania_bonus.csv.gz"), ended = inuidur1 < 52)
pennsylvania <- timed(pennsylvania, "tg", "inuidur1", "ended")
illinois <- read("illinois_bonus.csv.gz")
illinois <- dated(illinois, "arm", "claimdt", "rehiredt", as.Date("1985-12-31"))

hillstrom <- function(outcome) {
  forest(
    read("hillstrom.csv.gz"), "segment", "No E-Mail", c("Mens E-Mail", "Womens E-Mail"), outcome,
    "recency history mens womens zip_code newbie channel",
    trees = 200
  )
}
nhanes <- read("nhanes_bmi_crp.csv.gz")
jobs <- subset(read("jobs_lalonde_psid.csv.gz"), experimental == 1)

figures <- list(
  versions = list(
    R = as.character(getRversion()),
    survival = packageDescription("survival")$Version,
    grf = packageDescription("grf")$Version
  ),
  kaplan_meier = list(
    colon = kaplan_meier(colon, c(365, 730, 1825)),
    rotterdam = kaplan_meier(rotterdam, c(730, 1825, 2555)),
    rossi = kaplan_meier(rossi, c(26, 40, 52)),
    aids_actg320 = kaplan_meier(aids, c(90, 180, 270)),
    e1684 = kaplan_meier(e1684, c(1, 2, 4)),
    smoking_cessation = kaplan_meier(smoking, c(14, 60, 180)),
    udca = kaplan_meier(udca, c(730, 1095)),
    pennsylvania = kaplan_meier(pennsylvania, c(4, 10, 26)),
    illinois = kaplan_meier(illinois, c(28, 77, 365))
  ),
  causal_survival_forest = list(
    colon = survival_forest(
      colon, "Obs", "Lev+5FU", 1825, "sex age obstruct perfor adhere nodes differ extent surg"
    ),
    rossi = survival_forest(rossi, 0, 1, 40, "age race wexp mar paro prio"),
    aids_actg320 = survival_forest(aids, 0, 1, 270, "age cd4 karnof sex"),
    rotterdam_with_nodes = survival_forest(
      with_nodes, 0, 1, 1825, "year age meno size grade nodes pgr er"
    )
  ),
  causal_forest = list(
    hillstrom_visit = hillstrom("visit"),
    hillstrom_spend = hillstrom("spend"),
    nhanes = forest(
      nhanes, "bmi_ge25", 0, 1, "log2_crp", paste(names(nhanes)[-(1:2)], collapse = " "),
      trees = 1000
    ),
    jobs = forest(
      jobs, "treat", 0, 1, "employed", "age educ black hisp married nodegree re74 re75 u74 u75"
    )
  )
)
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = I(6), pretty = TRUE), "\n", sep = "")
