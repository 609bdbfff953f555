"""Training and scoring with progress bars, which several commands share."""
