"""Hugging Face models: agreement with transformers, and long documents."""
