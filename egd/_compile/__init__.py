"""How plain Python becomes machine code. Only this folder uses Numba's private names."""
