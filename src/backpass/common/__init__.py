"""What every layer needs: the error type, checks, files and the wording of numbers."""
