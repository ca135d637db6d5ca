"""Tables of results as charts. Rates and their differences are drawn in percent."""
