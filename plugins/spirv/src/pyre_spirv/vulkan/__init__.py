"""Runs a manifest and its shaders through the Vulkan loader."""
