"""Playing games for training: the engines, the opponents and the collector."""
