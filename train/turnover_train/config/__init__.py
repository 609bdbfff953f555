"""The config's keys, and the files and overrides that set them."""
