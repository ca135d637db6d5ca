# The figures that tests/studies/test_landmark.py and test_deaths.py compare with.
# Needs survival, mets and jsonlite.
#
#   Rscript tests/references/late.R > tests/references/late.json

library(survival)

reaching <- subset(jasa, futime > 30)
reaching$treated <- !is.na(reaching$wait.time) & reaching$wait.time <= 30
from_landmark <- Surv(futime - 30, fustat) ~ treated
curves <- summary(survfit(from_landmark, reaching), times = c(30, 180, 365))
heart <- list(
  rows = curves$n,
  died = 1 - curves$surv,
  std_error = curves$std.err,
  hazard_ratio = exp(unname(coef(coxph(from_landmark, reaching))))
)

# Ghosh and Lin's mean number of recurrences. Ties are broken so that, within a month, recurrences
# come before deaths, and deaths before the end of follow-up. No row is at risk after its last.
spells <- subset(bladder1, stop > start)
spells <- do.call(rbind, lapply(split(spells, spells$id), function(own) {
  last <- own[nrow(own), ]
  if (last$status == 1) own <- rbind(own, transform(last, start = stop, status = 0))
  own$stop <- own$stop + c(0.2, 0, 0.1, 0.1)[own$status + 1]
  own$start <- c(0, head(own$stop, -1))
  own
}))
months <- c(12, 24, 36)
bladder <- lapply(split(spells, spells$treatment), function(arm) {
  arm$stop <- arm$stop + arm$id * 1e-6
  arm$start <- ifelse(arm$start > 0, arm$start + arm$id * 1e-6, 0)
  recurrences <- mets::phreg(Surv(start, stop, status == 1) ~ cluster(id), arm)
  deaths <- mets::phreg(Surv(start, stop, status > 1) ~ cluster(id), arm)
  fit <- mets::recurrentMarginal(recurrences, deaths)
  at <- findInterval(months + 0.5, fit$times)
  list(mean = fit$mu[at], std_error = fit$se.mu[at])
})

versions <- sapply(c("base", "survival", "mets"), function(name) packageDescription(name)$Version)
figures <- list(versions = as.list(versions), heart = heart, bladder = bladder)
cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = I(7)), "\n", sep = "")
