"""From bytes to typed rows: `inputs`, then `text`, a format's blocks of cells, and `reader`'s columns."""
