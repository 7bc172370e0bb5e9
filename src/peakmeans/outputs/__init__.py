"""Labels, models and pages, written to storage."""
