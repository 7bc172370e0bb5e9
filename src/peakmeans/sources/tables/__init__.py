"""Data in named columns: Parquet, text files, and frames."""
