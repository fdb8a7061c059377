"""The array graph of a traced model, its operations, and its derivatives as further graphs."""
