"""3D shapes to descriptors and pictures. Reading them needs the extra `meshes`."""

SUFFIXES = (".obj", ".off", ".ply", ".stl", ".glb")
