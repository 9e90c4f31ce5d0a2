"""Photos and meshes to vectors, and their cache."""
