"""No fault may cost a foreign tag, write a wrong value, pass for success, outlast the deadline
or keep the next run from converging. `trial.py` holds those five checks."""
