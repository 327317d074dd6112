"""Files on disk: working trees, kustomize, and what the wheel ships."""
