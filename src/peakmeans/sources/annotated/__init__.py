"""AnnData: a matrix of cells by genes, with the names of both."""
