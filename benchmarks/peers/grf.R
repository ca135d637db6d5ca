# grf's causal forest or, tuned for speed, its survival forest: Rscript grf.R FOLDER THREADS HORIZON
suppressMessages(library(grf))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
threads <- as.integer(arguments[2])
horizon <- as.numeric(arguments[3])
train <- read.csv(file.path(folder, "train.csv"))
test <- as.matrix(read.csv(file.path(folder, "test.csv")))

began <- Sys.time()
X <- as.matrix(train[colnames(test)])
if ("outcome" %in% colnames(train)) {
  name <- "effect"
  forest <- causal_forest(X, train$outcome, train$arm, num.threads = threads, seed = 1)
  effect <- predict(forest, test, num.threads = threads)$predictions
} else {
  name <- "by_horizon"
  forest <- causal_survival_forest(
    X, train$duration, train$arm, train$event,
    target = "survival.probability", horizon = horizon,
    failure.times = seq(0, 1.1 * horizon, length.out = 56),
    num.trees = 500, num.threads = threads, seed = 1
  )
  effect <- -predict(forest, test, num.threads = threads)$predictions  # of responding, not of silence
}
seconds <- as.numeric(Sys.time() - began, units = "secs")

writeLines(
  sprintf(
    '{"seconds": %f, "version": "%s", "%s": [%s]}',
    seconds, packageVersion("grf"), name, paste(effect, collapse = ",")
  ),
  file.path(folder, "answer.json")
)
