"""The built-in models, and a model's stages as training uses them."""
