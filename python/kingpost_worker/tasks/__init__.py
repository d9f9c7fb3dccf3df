"""Task files, which give the harness its inputs and right answers."""
