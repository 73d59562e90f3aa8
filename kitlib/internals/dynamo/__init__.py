"""What `torch.compile` returns, and how to stand between it and a program."""
