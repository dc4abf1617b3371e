"""Replace `${NAME}` in manifests and values."""
