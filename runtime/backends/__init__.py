"""What runs a graph. A back end knows graphs and buffers, and nothing of painting."""
