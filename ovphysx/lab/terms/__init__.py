"""The built-in terms, a module for each kind. Each is a plain function of batched tensors."""
