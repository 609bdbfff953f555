"""The table as text or as a picture."""
