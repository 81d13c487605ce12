"""What the equations stand on: compiling, memory, vector instructions. Nothing about networks."""
