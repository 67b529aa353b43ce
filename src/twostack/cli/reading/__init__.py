"""From bytes to typed rows: `source`, then `text`, a format's blocks of cells, and `reader`'s columns."""
