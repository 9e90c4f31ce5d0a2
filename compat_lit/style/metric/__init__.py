"""The style distance, and how it is fitted and validated."""
