"""What the cough example's scripts share. Only `network`, `quantized` and `training` need PyTorch."""
