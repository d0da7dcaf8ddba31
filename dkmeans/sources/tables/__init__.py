"""Tables with named columns, by way of Arrow: Parquet, text, and frames."""
