"""Photos, depth maps, point clouds and video on disk."""
