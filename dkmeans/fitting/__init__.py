"""One settings model and one fit function, beneath the estimators and the commands."""
