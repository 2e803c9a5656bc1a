"""What the values are, and how they are changed for a fit: decided once, and replayed on new samples."""
