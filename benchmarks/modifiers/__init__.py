"""Power, false discoveries and speed of the tests for effect modifiers."""
