"""Make other programs and calls from a given one."""
