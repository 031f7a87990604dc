"""One reader a format. Each has `scan(paths, settings)`, which describes files as `Piece`s."""
