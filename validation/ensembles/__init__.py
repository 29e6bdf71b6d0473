"""Many runs, with what is uncertain drawn afresh for each: `ensemble`."""
