"""What users hold: Programs, Variables and parameters, and the lifting of ops to them."""
