"""Where the records are kept, and how the history is read back from what is left of them."""
