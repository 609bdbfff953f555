"""The card table: a human plays an agent or replays a record, in a browser or a terminal."""
