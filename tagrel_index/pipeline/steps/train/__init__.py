"""The step that learns new versions of models."""
