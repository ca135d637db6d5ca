"""Safe writing, and the file that models and policies are saved in."""
