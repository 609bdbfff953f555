"""The card table: a person plays an agent or replays a record, in a browser or a terminal."""
