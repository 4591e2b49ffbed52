"""What `flawbox evaluate` shows, in the terminal and as one HTML file."""
