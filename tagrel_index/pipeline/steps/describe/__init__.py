"""The steps that store previews and vectors."""
