"""Cross-fitted nuisance models, and a source of doubly robust scores per kind of outcome."""
