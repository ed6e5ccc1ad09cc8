"""torch modules: layers, encoders, the network and the re-scorer. Tensors in and out."""
