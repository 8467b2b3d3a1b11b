"""Reports: HTML pages, CSV and terminal summaries. docs/results.md describes their input."""
