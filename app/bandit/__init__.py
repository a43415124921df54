"""The maths. NumPy in, NumPy out: no I/O and no clock."""
