"""Where PyTorch's functions are, and which of them do each piece of the work for a program."""
