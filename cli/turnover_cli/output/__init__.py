"""What commands print and save.

`writer` sends out messages, progress, JSON, CSV and plots. The other modules lay out tables and
figures, name output paths, and turn errors into exit statuses.
"""
