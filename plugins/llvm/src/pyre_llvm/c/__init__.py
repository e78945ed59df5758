"""What a C program gets: an object's functions, its header, and static and shared libraries."""
