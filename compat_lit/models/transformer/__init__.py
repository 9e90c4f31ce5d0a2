"""A set transformer in the manner of OutfitTransformer (Sarkar et al., 2023), with no context."""
