"""Pure rules: which modules run, which should, what an update changes, and what status says."""
