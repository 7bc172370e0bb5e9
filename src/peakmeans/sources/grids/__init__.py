"""Arrays with named dimensions: rasters, cubes and volumes."""
