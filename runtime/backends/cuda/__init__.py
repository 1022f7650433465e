"""CUDA memory, streams and graphs, shared by the GPU back ends. Importing it needs neither a GPU nor cuda-bindings."""
