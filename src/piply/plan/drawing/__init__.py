"""A pipeline's graph as a picture: `figure.of` says what to draw, and `formats.render` draws it."""
