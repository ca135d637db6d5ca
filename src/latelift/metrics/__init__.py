"""What a test is judged by."""
