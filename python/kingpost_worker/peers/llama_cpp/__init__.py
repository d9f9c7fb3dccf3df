"""The `llama.cpp` peer."""
