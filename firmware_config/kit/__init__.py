"""A kit: everything that one stock image needs to become a box without the internet."""
