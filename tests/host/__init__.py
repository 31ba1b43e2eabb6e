"""Host settings and the units, on booted guests and in scratch roots."""
